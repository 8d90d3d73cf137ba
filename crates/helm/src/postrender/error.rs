//! Why a manifest could not be rewritten, and the bound on what rewriting may make.

/// The most that a program may print or patches may add, which is also the most that a chart may render.
pub const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the program {path} {problem}")]
    Program { path: String, problem: String },
    #[error(
        "the entry patches[{index}] matches no object: the chart renders no {target}{}",
        instead(others)
    )]
    NoMatch {
        index: usize,
        target: String,
        /// The objects that have its kind or its name.
        others: Vec<String>,
    },
    #[error("the entry patches[{index}] cannot be applied to {object}: {problem}")]
    Patch {
        index: usize,
        object: String,
        problem: String,
    },
}

fn instead(others: &[String]) -> String {
    const SHOWN: usize = 10;
    match others.len() {
        0 => String::new(),
        1..=SHOWN => format!(". It renders {}", others.join(", ")),
        all => format!(
            ". It renders {} and {} more",
            others[..SHOWN].join(", "),
            all - SHOWN
        ),
    }
}
