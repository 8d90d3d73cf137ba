//! What template functions do with the user's values. One that is not named here reads them whole.

use std::collections::BTreeMap;

use super::flow::{Flow, Flows, Thing};

#[derive(Default)]
pub struct Argument {
    pub flow: Flow,
    /// If it is a string constant.
    pub text: Option<String>,
    /// Whether it is a map that was made for this call, so that nothing else sees a change to it.
    pub is_new: bool,
}

pub fn call(flows: &mut Flows, function: &str, arguments: &[Argument]) -> Flow {
    let all = |some: &[Argument]| {
        some.iter()
            .flat_map(|one| one.flow.iter().cloned())
            .collect::<Flow>()
    };
    match (function, arguments) {
        (
            "not" | "empty" | "len" | "all" | "any" | "kindIs" | "kindOf" | "typeIs" | "typeIsLike"
            | "typeOf",
            _,
        ) => Flow::new(),
        (
            "and" | "or" | "default" | "coalesce" | "ternary" | "required" | "deepCopy"
            | "mustDeepCopy" | "omit" | "unset",
            _,
        ) => {
            if let ("omit" | "unset", [map, keys @ ..]) = (function, arguments) {
                for key in keys.iter().filter_map(|key| key.text.as_ref()) {
                    flows.field(&map.flow, key);
                }
            }
            all(arguments)
        }
        ("index" | "get", [map, keys @ ..]) => below(flows, &map.flow, keys),
        ("dig", [keys @ .., fallback, map]) => &below(flows, &map.flow, keys) | &fallback.flow,
        ("hasKey", [map, keys @ ..]) => {
            below(flows, &map.flow, keys);
            Flow::new()
        }
        ("keys", _) => {
            flows.items(&all(arguments));
            Flow::new()
        }
        ("pick", [map, keys @ ..]) => {
            let picked = keys
                .iter()
                .map(|key| (key, below(flows, &map.flow, std::slice::from_ref(key))));
            let picked = picked.collect();
            dict(flows, picked)
        }
        ("dict", _) => {
            let pairs = arguments.chunks_exact(2);
            dict(
                flows,
                pairs.map(|pair| (&pair[0], pair[1].flow.clone())).collect(),
            )
        }
        // These change their first argument, which others may hold and print.
        ("set", [map, rest @ ..]) => {
            flows.consume(&all(rest));
            map.flow.clone()
        }
        ("merge" | "mustMerge" | "mergeOverwrite" | "mustMergeOverwrite", [map, rest @ ..]) => {
            if !map.is_new {
                flows.consume(&all(rest));
            }
            all(arguments)
        }
        _ => {
            let given = all(arguments);
            flows.consume(&given);
            for thing in given
                .iter()
                .filter(|_| function.starts_with("to") || function.starts_with("mustTo"))
            {
                if let Thing::Context(scope) = thing {
                    flows.consume(&[Thing::Values(*scope)].into());
                }
            }
            Flow::new()
        }
    }
}

fn below(flows: &mut Flows, map: &Flow, keys: &[Argument]) -> Flow {
    keys.iter().fold(map.clone(), |flow, key| match &key.text {
        Some(key) => flows.field(&flow, key),
        None => flows.any_item(&flow),
    })
}

fn dict(flows: &mut Flows, pairs: Vec<(&Argument, Flow)>) -> Flow {
    let mut entries = BTreeMap::new();
    for (key, flow) in pairs.into_iter().filter(|(_, flow)| !flow.is_empty()) {
        match &key.text {
            Some(key) => entries.extend([(key.clone(), flow)]),
            None => flows.consume(&flow),
        }
    }
    flows.dict(entries)
}
