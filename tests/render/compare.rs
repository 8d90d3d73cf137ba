//! Compares our output with Helm's, document by document, masking only what Helm itself varies.

/// The first difference that Helm's own runs do not account for.
pub fn difference(ours: &str, helm_runs: &[String]) -> Option<String> {
    let ours = documents(ours);
    let runs: Vec<_> = helm_runs.iter().map(|run| documents(run)).collect();
    let alike: Vec<_> = runs.iter().filter(|run| run.len() == ours.len()).collect();
    if alike.is_empty() {
        let theirs = runs.first()?;
        let differs = ours
            .iter()
            .zip(theirs)
            .find(|(a, b)| a.first() != b.first());
        let sources = differs.map(|(a, b)| (a.first(), b.first()));
        let counts = (ours.len(), theirs.len());
        return Some(format!(
            "documents (ours, Helm's): {counts:?}, from {sources:?}"
        ));
    }
    ours.iter().enumerate().find_map(|(index, document)| {
        let versions: Vec<_> = alike.iter().map(|run| &run[index][..]).collect();
        let found = in_document(document, &versions)?;
        Some(format!("{}, {found}", document.first().unwrap_or(&"")))
    })
}

fn documents(text: &str) -> Vec<Vec<&str>> {
    let documents = text.split("---\n# Source: ");
    documents.map(|text| text.split('\n').collect()).collect()
}

fn in_document(ours: &[&str], versions: &[&[&str]]) -> Option<String> {
    // Generated keys vary in length, so lines are matched only with runs that have as many.
    let mut alike: Vec<_> = versions.iter().filter(|v| v.len() == ours.len()).collect();
    if alike.is_empty() {
        alike = versions.iter().collect();
    }
    (0..ours.len().max(alike[0].len())).find_map(|index| {
        let theirs: Vec<_> = alike.iter().map(|version| version.get(index)).collect();
        let ours = ours.get(index);
        let varies = theirs.iter().any(|line| *line != theirs[0]);
        let key_varies = theirs.iter().any(|line| key(*line) != key(theirs[0]));
        let masked = varies && (key_varies || key(ours) == key(theirs[0]));
        (!masked && ours != theirs[0]).then(|| {
            format!(
                "line {index}\n    ours: {ours:?}\n    Helm: {:?}",
                theirs[0]
            )
        })
    })
}

/// Even a masked line must have the key that it always has for Helm.
fn key<'a>(line: Option<&&'a str>) -> Option<&'a str> {
    Some(line?.split_once(": ")?.0)
}

#[test]
fn only_lines_that_helm_varies_are_masked() {
    let document = |body: &str| format!("---\n# Source: a.yaml\n{body}\n");
    let runs = ["name: a\nkey: 1", "name: a\nkey: 2"].map(document);
    assert_eq!(difference(&document("name: a\nkey: 3"), &runs), None);
    assert!(difference(&document("name: a\nkey: 3"), &runs[..1]).is_some());
    for wrong in [
        "name: b\nkey: 1",
        "name: a\nkee: 3",
        "name: a",
        "name: a\nkey: 1\nmore: 1",
    ] {
        assert!(difference(&document(wrong), &runs).is_some(), "{wrong}");
    }
    assert!(difference(&runs.concat(), &runs).is_some());
}
