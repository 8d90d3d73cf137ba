//! The warning about unread values, on other people's charts. `make corpus` runs it.

use std::path::Path;

use helm::{
    chart::{self, Chart},
    render::{self, Cluster, Entropy},
    unread::unread,
    values::{self, Values},
};
use manifest::{FieldPath, Segment};
use serde_json::Value;

use crate::{
    corpus::{charts, jobs},
    job::release,
};

/// How many keys of each chart are mistyped.
const SLIPS: usize = 20;

fn printed(chart: &Chart, values: &Values) -> Option<(String, String)> {
    let cluster = Cluster::offline(None, &[]);
    let rendered = render::render(chart, values, &release(), &cluster, Entropy::StandIn(1)).ok()?;
    Some((rendered.all_notes(), rendered.printed(false)))
}

fn holder<'a>(values: &'a mut Values, path: &FieldPath) -> (&'a mut Values, String) {
    let mut keys: Vec<_> = (path.segments().iter())
        .map(|segment| match segment {
            Segment::Field(key) => key.clone(),
            other => panic!("{other:?} is no key"),
        })
        .collect();
    let last = keys.pop().unwrap();
    let inner = |map: &'a mut Values, key: &String| map[key].as_object_mut().unwrap();
    (keys.iter().fold(values, inner), last)
}

/// The keys of the top two levels that are long enough to mistype.
fn keys(values: &Values) -> Vec<FieldPath> {
    let both = values.iter().flat_map(|(key, value)| {
        let top = FieldPath::default().field(key);
        let inner = value.as_object().into_iter().flat_map(Values::keys);
        let mut found: Vec<_> = inner
            .filter(|key| key.len() > 5)
            .map(|key| top.field(key))
            .collect();
        found.extend((key.len() > 5).then_some(top));
        found
    });
    both.collect()
}

/// An alarm is false if the render changes once its value is taken out.
#[test]
#[ignore = "needs a folder of charts in CHARTS"]
fn corpus_raises_no_false_alarm() {
    let folder = std::env::var_os("CHARTS").expect("set CHARTS to a folder of charts");
    let (mut files, mut alarms, mut slips, mut caught) = (0, 0, 0, 0);
    let (mut false_alarms, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for job in jobs(&charts(Path::new(&folder))) {
        let Ok(mut chart) = chart::load(&job.chart) else {
            continue;
        };
        let place = job.values.as_ref().unwrap_or(&job.chart).display();
        let given = if let Some(file) = &job.values {
            values::parse(&std::fs::read_to_string(file).unwrap()).unwrap_or_default()
        } else {
            assert_eq!(
                unread(&chart, &chart.values, &helm::render::Trees::default()),
                []
            );
            let mut mistyped = chart.values.clone();
            let chosen = random.choose_multiple(keys(&chart.values), SLIPS);
            for path in &chosen {
                let (map, key) = holder(&mut mistyped, path);
                let mut letters: Vec<_> = key.chars().collect();
                letters.remove(letters.len() / 2);
                map.insert(letters.into_iter().collect(), Value::Bool(true));
            }
            let found = unread(&chart, &mistyped, &helm::render::Trees::default());
            let is_meant =
                |path: &&FieldPath| found.iter().any(|one| one.nearest.as_ref() == Some(path));
            (slips, caught) = (
                slips + chosen.len(),
                caught + chosen.iter().filter(is_meant).count(),
            );
            // With no defaults to excuse a key, only the reading of the templates can.
            std::mem::take(&mut chart.values)
        };
        let (found, mut without) = (
            unread(&chart, &given, &helm::render::Trees::default()),
            given.clone(),
        );
        for one in &found {
            let (map, key) = holder(&mut without, &one.path);
            map.remove(&key);
        }
        let names: Vec<_> = found.iter().map(|one| one.path.to_string()).collect();
        if job.values.is_some() {
            (files, alarms) = (files + 1, alarms + found.len());
            if !found.is_empty() {
                println!("{place}: {names:?}");
            }
        }
        chart.schema = None;
        if !found.is_empty() && printed(&chart, &given) != printed(&chart, &without) {
            false_alarms.push(format!("{place}: {names:?}"));
        }
    }
    println!(
        "{alarms} unread keys in {files} values files; {caught} of {slips} mistyped keys caught"
    );
    assert!(caught > 0 && false_alarms.is_empty(), "{false_alarms:#?}");
}
