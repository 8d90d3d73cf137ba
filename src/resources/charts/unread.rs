//! The warning about values that the chart never reads.

use helm::{
    chart::Chart,
    render::Trees,
    unread::{Unread, unread},
    values::Values,
};

use super::{Preset, preset};
use crate::resources::report::{Message, bullets, capped};

const MOST_SHOWN: usize = 20;

/// `values` may include the preset's, which are not the user's to mend. It blocks.
pub fn unread_values(
    chart: &Chart,
    values: &Values,
    preset: Option<Preset>,
    trees: &Trees,
) -> Option<Message> {
    let mut own = values.clone();
    if let Some(preset) = preset {
        preset::remove(preset, &mut own);
    }
    let hint = |one: &Unread| {
        one.nearest
            .as_ref()
            .map(|key| format!(" Did you mean {key}?"))
    };
    let line = |one: &Unread| format!("{}.{}", one.path, hint(one).unwrap_or_default());
    let (summary, detail) = match &unread(chart, &own, trees)[..] {
        [] => return None,
        [one] => (
            "A value has",
            format!("The chart never reads {}", line(one)),
        ),
        all => {
            let item = |one: &Unread| hint(one).map_or_else(|| one.path.to_string(), |_| line(one));
            let lines = bullets(capped(all.iter().map(item).collect(), MOST_SHOWN));
            (
                "Some values have",
                format!("The chart never reads:\n{lines}"),
            )
        }
    };
    let name = &chart.metadata.name;
    Some(Message::warning(
        format!("{summary} no effect on the chart {name}"),
        detail,
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::resources::charts::UserValues;

    fn warning(arguments: Value) -> Option<String> {
        let chart = Chart {
            values: helm::values::parse("{kubeProxyReplacement: false, operator: {replicas: 2}}")
                .unwrap(),
            ..Chart::default()
        };
        let arguments = serde_json::from_value(arguments).unwrap();
        let given = UserValues::new(&arguments, &[], Some("https://api:6443")).unwrap();
        let message = unread_values(&chart, &given.values, arguments.preset, &Trees::default())?;
        Some(given.redactor.clean(&message.diagnostic.detail))
    }

    #[test]
    fn the_users_keys_are_named_and_a_presets_are_not() {
        for preset in ["talos", "kubeadm"] {
            let values = json!({"kubeProxyReplacement": true});
            assert_eq!(warning(json!({"preset": preset, "values": values})), None);
        }
        assert_eq!(
            warning(json!({"preset": "talos", "values": {"kubeProxyReplacment": true}})).unwrap(),
            "The chart never reads kubeProxyReplacment. Did you mean kubeProxyReplacement?"
        );
        assert_eq!(
            warning(json!({"values": {"replicas": 1, "other": 1}})).unwrap(),
            "The chart never reads:\n  - other\n  - replicas. Did you mean operator.replicas?"
        );
    }

    #[test]
    fn a_part_of_a_secret_that_became_a_key_is_hidden() {
        let entry = json!({"name": "operator.replicas", "value": "hunter,two=="});
        let detail = warning(json!({"set_sensitive": [entry]})).unwrap();
        assert_eq!(detail, "The chart never reads (sensitive).");
    }
}
