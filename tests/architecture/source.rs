//! The workspace's source files, and what each takes from the others.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use regex::Regex;

/// Such as `["crates/helm/src", "source", "http"]`: a crate's folder, then modules, then an item.
pub type Name = Vec<String>;

pub struct Source {
    /// From the top of the repository.
    pub path: String,
    /// Without comments, literals and unit tests.
    pub code: String,
    pub module: Name,
    /// What `use` brings into scope, by its name here.
    bindings: BTreeMap<String, Name>,
    /// Every path that is written, except in a re-export.
    mentions: BTreeSet<Name>,
}

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"(?m)^#\[cfg\((all\()?test\b.*\n(#.*\n)*mod \w+ \{",
        r##"//.*|\bb?r#"(?s:.)*?"#|\bb?r"[^"]*"|"(\\(?s:.)|[^"\\])*"|'(\\.|[^'\\])'"##,
        r"\b(pub(?:\([^)]*\))? )?use ([^;]+);",
        r"(?:fn |mod |\.)\w+|(\w+(?:::\w+)*)",
    ]
    .map(|pattern| Regex::new(pattern).unwrap())
});

impl Source {
    fn new(path: &str, text: &str) -> Self {
        let [tests, prose, import, mention] = &*PATTERNS;
        let code = prose.replace_all(tests.split(text).next().unwrap(), " ");
        let (root, below) = path.split_at(path.find("src/").unwrap() + 3);
        let below = below[1..].trim_end_matches(".rs").split('/');
        let below = below.filter(|name| !matches!(*name, "mod" | "lib"));

        let (mut bindings, mut mentions) = (BTreeMap::new(), BTreeSet::new());
        for found in import.captures_iter(&code) {
            for (name, path) in expand(Vec::new(), &found[2]) {
                mentions.extend(found.get(1).is_none().then(|| path.clone()));
                bindings.insert(name, path);
            }
        }
        for found in mention.captures_iter(&import.replace_all(&code, "")) {
            let path = found.get(1).map(|path| path.as_str().split("::"));
            mentions.extend(path.map(|path| path.map(Into::into).collect()));
        }
        Self {
            path: path.into(),
            code: code.into(),
            module: [root].into_iter().chain(below).map(Into::into).collect(),
            bindings,
            mentions,
        }
    }
}

/// The names that the use-tree at the start of `text` binds, with their paths.
fn expand(mut path: Name, text: &str) -> Vec<(String, Name)> {
    let text = text.trim_start();
    if let Some(group) = text.strip_prefix('{') {
        let mut found = expand(path.clone(), group);
        let mut depth = 0;
        for (at, character) in group.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => found.extend(expand(path.clone(), &group[at + 1..])),
                _ => {}
            }
        }
        return found;
    }
    let (name, rest) = word(text);
    if name.is_empty() {
        return Vec::new();
    }
    if name != "self" {
        path.push(name.into());
    }
    match (rest.strip_prefix("::"), rest.strip_prefix(" as ")) {
        (Some(rest), _) => expand(path, rest),
        (_, Some(rest)) => vec![(word(rest).0.into(), path)],
        _ => vec![(path.last().unwrap().clone(), path)],
    }
}

fn word(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_*".contains(c));
    text.split_at(end.unwrap_or(text.len()))
}

pub struct Workspace(BTreeMap<Name, Source>);

impl Workspace {
    /// `src/` and `crates/*/src/`, without their tests.
    pub fn read() -> Self {
        let top = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut files = Vec::new();
        let mut paths = vec![top.join("src"), top.join("crates")];
        while let Some(path) = paths.pop() {
            let name = path.strip_prefix(top).unwrap().to_str().unwrap();
            if path.file_stem().is_some_and(|stem| stem == "tests") {
                continue;
            }
            if path.is_dir() {
                paths.extend(fs::read_dir(&path).unwrap().map(|e| e.unwrap().path()));
            } else if name.contains("src/") && path.extension().is_some_and(|end| end == "rs") {
                files.push((name.to_owned(), fs::read_to_string(&path).unwrap()));
            }
        }
        Self::of(files.iter().map(|(path, text)| (&**path, &**text)))
    }

    pub fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let sources = files
            .into_iter()
            .map(|(path, text)| Source::new(path, text));
        Self(sources.map(|file| (file.module.clone(), file)).collect())
    }

    pub fn files(&self) -> impl Iterator<Item = &Source> {
        self.0.values()
    }

    /// The other files whose items `file` uses, each with one such item.
    pub fn imports<'a>(&'a self, file: &'a Source) -> Vec<(&'a Source, String)> {
        let found = (file.mentions.iter()).filter_map(|path| self.define(file, path, 0));
        let found = found.filter(|(other, _)| other.path != file.path);
        let by_path: BTreeMap<_, _> = found.map(|found| (&found.0.path, found)).collect();
        by_path.into_values().collect()
    }

    /// The file in which `path`, as `file` writes it, ends after all re-exports, and the item there.
    fn define<'a>(
        &'a self,
        file: &'a Source,
        path: &[String],
        hops: u8,
    ) -> Option<(&'a Source, String)> {
        let (first, rest) = path.split_first()?;
        let module = match &**first {
            "crate" => file.module[..1].to_vec(),
            "super" => file.module[..file.module.len() - 1].to_vec(),
            "self" => file.module.clone(),
            child => [&file.module[..], &[child.into()]].concat(),
        };
        match (self.0.get(&module), file.bindings.get(first)) {
            (Some(next), _) if !rest.is_empty() => self.define(next, rest, hops),
            // `use regex::regex` would lead to itself for ever.
            (_, Some(bound)) if first != "*" && hops < 16 => {
                self.define(file, &[bound, rest].concat(), hops + 1)
            }
            (None, _) if rest.is_empty() || first.starts_with(char::is_uppercase) => {
                Some((file, first.clone()))
            }
            // A module alone is no item, and a path into another crate is Cargo's to check.
            _ => None,
        }
    }
}
