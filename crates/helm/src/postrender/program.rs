//! A post-renderer as Helm 3 runs it: the manifest, without hooks, goes through a program.

use std::{io::ErrorKind, time::Duration};

use manifest::{Object, redact::Redactor};
use net::{Helper, Unfinished};
use serde::Serialize;

use super::error::{Error, MAX_BYTES};

const DEADLINE: Duration = Duration::from_mins(5);
const SHOWN_CHARACTERS: usize = 2000;

#[derive(Clone, Serialize)]
pub struct Program {
    /// A name without a separator is looked up on `PATH`.
    pub path: String,
    pub args: Vec<String>,
}

impl Program {
    pub(super) async fn filter(&self, manifest: &str) -> Result<String, Error> {
        let mut helper = Helper::new(&self.path, &self.args, []);
        helper.stdout_limit = MAX_BYTES + 1;
        let problem = match helper.run(manifest, DEADLINE).await {
            _ if helper.stdout.len() > MAX_BYTES => {
                format!("printed more than {} MiB", MAX_BYTES >> 20)
            }
            Ok(status) if status.success() => match checked(&helper.stdout, manifest) {
                Ok(output) => return Ok(output),
                Err(problem) => problem,
            },
            Ok(status) => format!("failed ({status})"),
            Err(Unfinished::Start(error)) if error.kind() == ErrorKind::NotFound => {
                "was not found. It must be on every machine that plans or applies; `patches` needs no program".into()
            }
            Err(Unfinished::Start(error)) => format!("could not be started: {error}"),
            Err(Unfinished::Read(error)) => format!("could not be read: {error}"),
            Err(Unfinished::Deadline) => format!("did not finish in {} s", DEADLINE.as_secs()),
        };
        Err(Error::Program {
            path: self.path.clone(),
            problem: match last_words(&helper.stderr, manifest) {
                said if said.is_empty() => problem,
                said => format!("{problem}. Its stderr:\n{said}"),
            },
        })
    }
}

fn checked(output: &[u8], input: &str) -> Result<String, String> {
    let invalid = |error: yaml::Error| format!("printed invalid YAML: {error}");
    let output = yaml::decode(output).map_err(invalid)?;
    let documents = yaml::documents(&output).map_err(invalid)?;
    // Helm 3 would take this for a release with no objects, and delete them all.
    if documents.is_empty() && yaml::documents(input).is_ok_and(|given| !given.is_empty()) {
        return Err("printed no object. It must print the whole manifest on stdout".into());
    }
    if let Some(stray) = documents.iter().find(|one| !one.value.is_object()) {
        return Err(format!(
            "printed something that is no object, at line {}. Its messages belong on stderr",
            stray.line
        ));
    }
    Ok(if output.trim_start().starts_with('{') {
        // Several JSON objects in a row are not YAML, and more documents may be added after them.
        let written = documents.iter().map(|one| yaml::write(&one.value));
        written
            .flat_map(|text| ["---\n".to_owned(), text])
            .collect()
    } else if output.ends_with('\n') {
        output.into_owned()
    } else {
        format!("{output}\n")
    })
}

/// The end of stderr. Programs such as kustomize quote the object that they fail on, Secrets too.
fn last_words(stderr: &[u8], manifest: &str) -> String {
    let documents = yaml::documents(manifest).unwrap_or_default().into_iter();
    let objects = documents.flat_map(|one| Object::all_in(one.value).unwrap_or_default());
    let mut redactor = Redactor::default();
    redactor.add_secrets(&objects.collect::<Vec<_>>());
    let said = redactor.clean(String::from_utf8_lossy(stderr).trim());
    let cut = said.chars().count().saturating_sub(SHOWN_CHARACTERS);
    let shown = said.chars().skip(cut);
    shown.filter(|c| *c == '\n' || !c.is_control()).collect()
}
