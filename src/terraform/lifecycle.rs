//! Drives a [`Resource`] through the CLI's calls, and decides what reaches the state.

use std::{cmp::Ordering, collections::BTreeMap, marker::PhantomData};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    Attributes, Context, Diagnostic, Moved, Outcome, Plan, Resource, Schema, State, Successor,
    decode::decode,
    shape::OnChange,
    stored,
    value::{Fields, Value},
};

/// A resource's attributes and private data, in a plan or a state. Null stands for no object.
#[derive(Clone, Debug)]
pub struct Instance {
    pub value: Value,
    pub private: Vec<u8>,
}

#[derive(Debug)]
pub struct Planned {
    pub instance: Instance,
    /// The attributes that force a replacement.
    pub replacing: Vec<String>,
}

/// The state to save, which an error does not make void.
#[derive(Debug)]
pub struct Applied {
    pub instance: Instance,
    pub error: Option<Diagnostic>,
}

/// A [`Resource`] in the protocol's terms, without its Rust types.
#[async_trait]
pub trait Managed<P>: Send + Sync {
    fn schema(&self) -> &Schema;
    fn version(&self) -> i64;
    fn validate(&self, config: Value) -> Vec<Diagnostic>;
    fn upgrade(&self, version: i64, json: &[u8]) -> Result<Value, Diagnostic>;
    fn moved(&self, from: Moved) -> Result<Instance, Diagnostic>;
    async fn import(&self, cx: &Context<P>, id: &str) -> Result<Instance, Diagnostic>;
    async fn read(&self, cx: &Context<P>, current: Instance) -> Result<Instance, Diagnostic>;
    async fn plan(
        &self,
        cx: &Context<P>,
        prior: Instance,
        config: Value,
    ) -> Result<Planned, Diagnostic>;
    /// After an `Err` the CLI keeps the prior state.
    async fn apply(
        &self,
        cx: &Context<P>,
        prior: Value,
        planned: Instance,
        config: Value,
    ) -> Result<Applied, Diagnostic>;
}

/// The private data of a plan or a state.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Private {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    notes: BTreeMap<String, String>,
    /// Set by every create plan. The delete half of a replacement is handed that plan's private
    /// data, which is its only way to tell a replacement from a destroy.
    #[serde(skip_serializing_if = "Option::is_none")]
    creates: Option<Identity>,
}

/// The values of the `x-replace` attributes.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Identity {
    Known(Json),
    Unknown,
}

impl Private {
    fn read(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    fn with_notes(notes: BTreeMap<String, String>) -> Self {
        Self {
            notes,
            creates: None,
        }
    }

    fn beside(&self, value: Value) -> Instance {
        let private = if self.notes.is_empty() && self.creates.is_none() {
            Vec::new()
        } else {
            serde_json::to_vec(self).unwrap_or_default()
        };
        Instance { value, private }
    }
}

pub(super) struct Lifecycle<P, R> {
    schema: Schema,
    resource: PhantomData<fn(P) -> R>,
}

impl<P: Send + Sync + 'static, R: Resource<P>> Lifecycle<P, R> {
    pub fn new() -> Self {
        Self {
            schema: R::schema().computed::<R::Status>(),
            resource: PhantomData,
        }
    }

    fn load(&self, value: Value, private: &[u8]) -> Result<Option<State<R::Status>>, Diagnostic> {
        let Value::Map(fields) = value else {
            return Ok(None);
        };
        let (status, arguments) = fields
            .into_iter()
            .partition(|(name, _)| self.schema.is_computed(name));
        let status = Attributes(status).get().map_err(|error| {
            Diagnostic::error(
                format!("The state of this {} is damaged", R::NAME),
                error.detail,
            )
        })?;
        Ok(Some(State {
            arguments: Attributes(arguments),
            status,
            private: Private::read(private).notes,
        }))
    }

    fn save(&self, state: State<R::Status>) -> Result<Instance, Diagnostic> {
        let fields = self.join(state.arguments, &state.status)?;
        Ok(Private::with_notes(state.private).beside(Value::Map(fields)))
    }

    fn join(&self, arguments: Attributes, status: &R::Status) -> Result<Fields, Diagnostic> {
        let mut fields = arguments.0;
        fields.retain(|name, _| !self.schema.is_computed(name));
        fields.extend(Value::of(status).into_fields());
        self.schema.recorded(fields)
    }

    fn identity(&self, arguments: &Attributes) -> Identity {
        let names = self.schema.marked(OnChange::Replace).map(|(name, _)| name);
        let fields = names.map(|name| (name.clone(), arguments.value(name).clone()));
        decode(&Value::Map(fields.collect())).map_or(Identity::Unknown, Identity::Known)
    }

    /// The state after a create or update that succeeded.
    ///
    /// Where the result departs from the plan, the plan wins until the next refresh. The CLI would
    /// otherwise fail the apply and taint a new object, and so destroy something that works.
    fn as_promised(
        &self,
        cx: &Context<P>,
        planned: &Attributes,
        status: &R::Status,
    ) -> Result<Fields, Diagnostic> {
        let mut fields = self.join(planned.clone(), status)?;
        for (name, actual) in &mut fields {
            let promised = planned.value(name);
            if self.schema.is_computed(name)
                && promised.is_known()
                && !actual.is_unchanged_from(promised)
            {
                *actual = promised.clone();
                cx.warn(Diagnostic::warning(
                    format!("`{name}` of a {} changed after it was planned", R::NAME),
                    "The change was applied. The state holds the planned value until the next \
                     refresh.",
                ));
            }
        }
        Ok(fields)
    }
}

#[async_trait]
impl<P: Send + Sync + 'static, R: Resource<P>> Managed<P> for Lifecycle<P, R> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn version(&self) -> i64 {
        R::VERSION
    }

    fn validate(&self, config: Value) -> Vec<Diagnostic> {
        self.schema.validate(config, R::validate)
    }

    fn upgrade(&self, version: i64, json: &[u8]) -> Result<Value, Diagnostic> {
        let damaged = || {
            Diagnostic::error(
                format!("The state of this {} is damaged", R::NAME),
                format!(
                    "It does not fit schema version {version}. Restore it from a backup, or remove \
                     the resource from the state and import it."
                ),
            )
        };
        let json = match version.cmp(&R::VERSION) {
            Ordering::Equal => String::from_utf8_lossy(json),
            Ordering::Less => {
                let old = serde_json::from_slice(json).map_err(|_| damaged())?;
                R::upgrade(version, old)?.to_string().into()
            }
            Ordering::Greater => {
                return Err(Diagnostic::error(
                    format!("This {} was saved by a newer provider", R::NAME),
                    format!(
                        "Its state has schema version {version}, and this release of the provider \
                         reads up to {}. Upgrade the provider.",
                        R::VERSION
                    ),
                ));
            }
        };
        match stored::read(&json, &self.schema.to_type()).ok_or_else(damaged)? {
            Value::Map(fields) => self.schema.recorded(fields).map(Value::Map),
            nothing => Ok(nothing),
        }
    }

    fn moved(&self, from: Moved) -> Result<Instance, Diagnostic> {
        self.save(R::moved(from)?)
    }

    async fn import(&self, cx: &Context<P>, id: &str) -> Result<Instance, Diagnostic> {
        self.save(R::import(cx, id).await?)
    }

    async fn read(&self, cx: &Context<P>, current: Instance) -> Result<Instance, Diagnostic> {
        let refreshed = match self.load(current.value, &current.private)? {
            Some(state) => R::read(cx, state).await?,
            None => None,
        };
        match refreshed {
            Some(state) => self.save(state),
            None => Ok(Private::default().beside(Value::Null)),
        }
    }

    async fn plan(
        &self,
        cx: &Context<P>,
        prior: Instance,
        config: Value,
    ) -> Result<Planned, Diagnostic> {
        let state = self.load(prior.value.clone(), &prior.private)?;
        if config.is_null() {
            if let Some(state) = &state {
                R::plan_destroy(cx, state).await?;
            }
            let notes = state.map(|state| state.private).unwrap_or_default();
            return Ok(Planned {
                instance: Private::with_notes(notes).beside(Value::Null),
                replacing: Vec::new(),
            });
        }
        let config = self.schema.configured(config)?;
        let before = state
            .is_some()
            .then(|| Attributes(prior.value.into_fields()));
        let mut plan = Plan::new(&self.schema, &config, before);
        R::plan(cx, &config, state.as_ref(), &mut plan).await?;
        let mut private = Private {
            creates: state.is_none().then(|| self.identity(&config)),
            notes: state.map(|state| state.private).unwrap_or_default(),
        };
        private.notes.append(&mut plan.notes);
        let (fields, replacing) = plan.finish(&self.schema, config)?;
        Ok(Planned {
            instance: private.beside(Value::Map(fields)),
            replacing,
        })
    }

    async fn apply(
        &self,
        cx: &Context<P>,
        prior: Value,
        planned: Instance,
        config: Value,
    ) -> Result<Applied, Diagnostic> {
        let prior = self.load(prior, &planned.private)?;
        let applied = |value, error| Applied {
            instance: Private::default().beside(value),
            error,
        };
        let Value::Map(mut fields) = planned.value else {
            if let Some(prior) = &prior {
                let successor = match Private::read(&planned.private).creates {
                    None => Successor::None,
                    Some(Identity::Unknown) => Successor::Unknown,
                    Some(next) if next == self.identity(&prior.arguments) => Successor::Same,
                    Some(Identity::Known(_)) => Successor::Other,
                };
                R::delete(cx, prior, successor).await?;
            }
            return Ok(applied(Value::Null, None));
        };
        // The rest comes from the plan, where `ignore_changes` has had its effect.
        let mut config = config.into_fields();
        for (name, _) in self.schema.marked(OnChange::WriteOnly) {
            fields.extend(config.remove_entry(name));
        }
        let planned = Attributes(fields);
        let outcome = match &prior {
            None => R::create(cx, &planned).await,
            Some(prior) => R::update(cx, &planned, prior).await,
        };
        match outcome {
            Outcome::Done(status) => {
                let fields = self.as_promised(cx, &planned, &status)?;
                Ok(applied(Value::Map(fields), None))
            }
            Outcome::Untouched => {
                let fields = self.schema.recorded(planned.0)?;
                let notes = prior.map(|prior| prior.private).unwrap_or_default();
                Ok(Applied {
                    instance: Private::with_notes(notes).beside(Value::Map(fields)),
                    error: None,
                })
            }
            Outcome::Failed { error, status } => {
                let Some(status) = status else {
                    return Err(error);
                };
                let arguments = prior.map_or(planned, |prior| prior.arguments);
                let fields = self.join(arguments, &status)?;
                Ok(applied(Value::Map(fields), Some(error)))
            }
        }
    }
}
