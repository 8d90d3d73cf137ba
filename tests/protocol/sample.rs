//! A provider whose objects are files, with one attribute of each shape that a schema supports.
//!
//! In its folder, `<name>.json` is an object, `journal` lists the calls that were applied, `parent`
//! is the process id of the CLI that made the last one, and `script` names how the next go wrong.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use kaas::terraform::{
    Attributes, Catalog, Context, Diagnostic, Dynamic, Lookup, Moved, Outcome, Plan, Provider,
    Resource, Schema, Secret, State, Successor,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Runs this test binary as a plugin. The harness writes to stdout, so the CLI's end is moved aside.
pub fn launcher() -> String {
    let program = std::env::current_exe().unwrap();
    format!(
        "#!/bin/sh\nexec '{}' --ignored --exact --nocapture sample::serve 3>&1 >/dev/null\n",
        program.display()
    )
}

#[test]
#[ignore = "not a test: the CLIs start it as their plugin"]
fn serve() {
    if std::env::var_os("TF_PLUGIN_MAGIC_COOKIE").is_some() {
        let stdout = File::options().write(true).open("/dev/fd/3").unwrap();
        kaas::plugin::serve::<Sample>(stdout).unwrap();
    }
}

/// Lower-case letters. Like many validated types, it quotes what it refuses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Word(String);

impl TryFrom<String> for Word {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.bytes().all(|byte| byte.is_ascii_lowercase()) {
            Ok(Self(text))
        } else {
            Err(format!("{text:?} is not a lower-case word"))
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Identity {
    /// Name of the file.
    #[schemars(extend("x-replace" = true))]
    name: Word,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Content {
    /// Anything.
    values: Option<Dynamic>,
    /// A number.
    #[serde(default = "three")]
    size: u16,
    /// A list of strings.
    #[serde(default)]
    tags: Vec<String>,
    /// A map of objects.
    #[serde(default)]
    pools: BTreeMap<Word, Pool>,
    /// A list of objects.
    #[serde(default)]
    set: Vec<Setting>,
    /// A write-only list of objects.
    #[serde(default)]
    #[schemars(extend("x-write-only" = true))]
    set_wo: Vec<Setting>,
    /// An object within an object.
    link: Option<Link>,
}

fn three() -> u16 {
    3
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Pool {
    /// Required.
    class: Word,
    /// Has a default.
    #[serde(default = "three")]
    replicas: u16,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Setting {
    /// Required.
    name: Word,
    /// How to read it.
    #[serde(default, rename = "type")]
    typing: Typing,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Typing {
    /// Variants with a description take another form in JSON Schema.
    #[default]
    Auto,
    Literal,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Link {
    /// Sensitive by its type.
    token: Option<Secret>,
    /// Sensitive and validated.
    #[schemars(extend("x-sensitive" = true))]
    password: Option<Word>,
    /// Nested twice.
    pool: Option<Pool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Never changes.
    #[schemars(extend("x-stable" = true))]
    id: String,
    /// Counts writes.
    revision: u32,
    /// Promised at plan.
    edition: String,
    /// Whether the file was edited.
    #[serde(default)]
    drifted: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Settings {
    /// Where the files are.
    folder: PathBuf,
}

pub struct Sample {
    /// `None` until it is known.
    pub folder: Option<PathBuf>,
}

impl Sample {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.as_ref().expect("known at apply").join(name)
    }

    fn text(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.as_ref()?.join(name)).ok()
    }

    fn record(&self, line: &str) {
        let mut options = File::options();
        let journal = options.create(true).append(true).open(self.path("journal"));
        writeln!(journal.unwrap(), "{line}").unwrap();
    }
}

pub fn journal(folder: &Path) -> Vec<String> {
    let text = fs::read_to_string(folder.join("journal")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

impl Provider for Sample {
    fn schema() -> Schema {
        Schema::new("Files.").arguments::<Settings>()
    }

    fn configure(config: &Attributes) -> Result<Self, Diagnostic> {
        tracing::error!("a-library-spoke");
        let folder = config.known::<Settings>()?.map(|settings| settings.folder);
        Ok(Self { folder })
    }

    fn catalog() -> Catalog<Self> {
        Catalog::new()
            .resource::<Note>()
            .data_source::<Echo>()
            .ephemeral::<Echo>()
    }
}

struct Note;

impl Note {
    fn status(id: &str, revision: u32) -> Status {
        Status {
            id: id.to_owned(),
            revision,
            edition: "first".into(),
            drifted: false,
        }
    }

    async fn write(cx: &Context<Sample>, planned: &Attributes, revision: u32) -> Outcome<Status> {
        let name = planned.get::<Identity>().unwrap().name.0;
        let script = cx.provider.text("script").unwrap_or_default();
        let error = Diagnostic::error("Scripted failure", script.as_str());
        if script == "fail early" {
            return error.into();
        }
        let content = json!(planned.get::<Content>().unwrap()).to_string();
        fs::write(cx.provider.path(&format!("{name}.json")), content).unwrap();
        let parent = std::os::unix::process::parent_id().to_string();
        fs::write(cx.provider.path("parent"), parent).unwrap();
        cx.provider.record(&format!("write {name} {revision}"));
        let mut status = Self::status(&name, revision);
        match script.as_str() {
            "" => return Outcome::Done(status),
            "break the promise" => {
                status.edition = "second".into();
                return Outcome::Done(status);
            }
            "panic" => {
                cx.warn(Diagnostic::warning("Said before the panic", ""));
                panic!("this message holds a canary");
            }
            "wait" => {
                cx.cancel.cancelled().await;
                cx.provider.record("cancelled");
            }
            _ => {}
        }
        let status = Some(status);
        Outcome::Failed { error, status }
    }
}

#[async_trait]
impl Resource<Sample> for Note {
    const NAME: &'static str = "kaas_note";
    const VERSION: i64 = 1;
    type Status = Status;

    fn schema() -> Schema {
        Schema::new("A file.")
            .arguments::<Identity>()
            .arguments::<Content>()
    }

    fn validate(config: &Attributes) -> Vec<Diagnostic> {
        let both = config.is_set("tags") && config.is_set("link") && config.is_null("values");
        let error = || Diagnostic::error("Tags and a link need values", "").at("link");
        both.then(error).into_iter().collect()
    }

    async fn read(
        cx: &Context<Sample>,
        mut state: State<Status>,
    ) -> Result<Option<State<Status>>, Diagnostic> {
        if cx.provider.folder.is_none() {
            return Ok(Some(state));
        }
        let text = cx.provider.text(&format!("{}.json", state.status.id));
        state.status.drifted = text.as_deref() == Some("edited");
        if state.status.drifted {
            state.private.insert("saw".into(), "an edit".into());
        }
        Ok(text.map(|_| state))
    }

    async fn plan(
        cx: &Context<Sample>,
        _: &Attributes,
        prior: Option<&State<Status>>,
        plan: &mut Plan,
    ) -> Result<(), Diagnostic> {
        if let Some(seen) = prior.and_then(|prior| prior.private.get("saw")) {
            cx.warn(Diagnostic::warning(format!("Refresh saw {seen}"), ""));
            plan.update();
        }
        plan.set("edition", "first");
        Ok(())
    }

    async fn plan_destroy(cx: &Context<Sample>, _: &State<Status>) -> Result<(), Diagnostic> {
        match cx.provider.text("script").as_deref() {
            Some("protect") => Err(Diagnostic::error("The note is protected", "")),
            _ => Ok(()),
        }
    }

    async fn create(cx: &Context<Sample>, planned: &Attributes) -> Outcome<Status> {
        Self::write(cx, planned, 1).await
    }

    async fn update(
        cx: &Context<Sample>,
        planned: &Attributes,
        prior: &State<Status>,
    ) -> Outcome<Status> {
        Self::write(cx, planned, prior.status.revision + 1).await
    }

    async fn delete(
        cx: &Context<Sample>,
        prior: &State<Status>,
        successor: Successor,
    ) -> Result<(), Diagnostic> {
        if cx.provider.text("script").as_deref() == Some("fail early") {
            return Err(Diagnostic::error("Scripted failure", ""));
        }
        let id = &prior.status.id;
        fs::remove_file(cx.provider.path(&format!("{id}.json"))).unwrap();
        cx.provider.record(&format!("delete {id} {successor:?}"));
        Ok(())
    }

    async fn import(_: &Context<Sample>, id: &str) -> Result<State<Status>, Diagnostic> {
        let arguments = Attributes::empty()
            .with("name", id)
            .with("values", json!({ "list": [1, "two", null], "empty": {} }));
        Ok(State::new(arguments, Self::status(id, 1)))
    }

    fn moved(from: Moved) -> Result<State<Status>, Diagnostic> {
        match from.json["name"].as_str() {
            Some(name) if from.provider == "helm" && from.type_name == "helm_release" => {
                let arguments = Attributes::empty().with("name", name);
                Ok(State::new(arguments, Self::status(name, 7)))
            }
            _ => Err(from.unsupported(Self::NAME)),
        }
    }

    fn upgrade(_: i64, mut json: Value) -> Result<Value, Diagnostic> {
        json["name"] = json["title"].take();
        Ok(json)
    }
}

struct Echo;

#[derive(Serialize, JsonSchema)]
struct Echoed {
    /// The name, twice.
    twice: Secret,
}

#[async_trait]
impl Lookup<Sample> for Echo {
    const NAME: &'static str = "kaas_echo";
    type Output = Echoed;

    fn schema() -> Schema {
        Schema::new("Repeats a word.").arguments::<Identity>()
    }

    async fn read(_: &Context<Sample>, config: &Attributes) -> Result<Echoed, Diagnostic> {
        let twice = config.get::<Identity>()?.name.0.repeat(2).into();
        Ok(Echoed { twice })
    }
}
