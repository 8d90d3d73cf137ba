//! Resource identity, and the `list` blocks of `terraform query` that find resources by it.

use std::marker::PhantomData;

use async_trait::async_trait;
use futures::future::join_all;

use super::{
    Attributes, Context, Diagnostic, Managed, Part, Schema, Severity, stored,
    value::{Fields, Value},
};

/// So many resources are imported at once for a query that asks for whole objects.
const AT_ONCE: usize = 16;

/// The top-level attributes that tell one instance of a resource from all others.
pub trait Identity: Part {
    /// The id under which the same instance is imported.
    fn import_id(&self) -> String;
}

/// An [`Identity`] in the protocol's terms, without its Rust type.
pub struct Identifier {
    pub schema: Schema,
    import_id: fn(&Attributes) -> Result<String, Diagnostic>,
}

impl Identifier {
    pub(super) fn new<I: Identity>() -> Self {
        Self {
            schema: Schema::new("").arguments::<I>(),
            import_id: |identity| Ok(identity.get::<I>()?.import_id()),
        }
    }

    /// The identity of a state or a plan, unless that is null or some of it is unknown.
    pub fn of(&self, instance: &Value) -> Option<Value> {
        let Value::Map(fields) = instance else {
            return None;
        };
        let own = self.schema.attributes.keys().map(|name| {
            let value = fields.get(name).cloned().unwrap_or(Value::Null);
            (name.clone(), value)
        });
        Some(Value::Map(own.collect())).filter(Value::is_known)
    }

    pub fn import_id(&self, identity: Value) -> Result<String, Diagnostic> {
        (self.import_id)(&Attributes(identity.into_fields()))
            .map_err(|error| Diagnostic::error("Invalid import identity", error.locatable().detail))
    }

    /// Reads an identity as a state file holds it.
    pub fn stored(&self, json: &[u8]) -> Result<Value, Diagnostic> {
        let read = stored::read(&String::from_utf8_lossy(json), &self.schema.to_type());
        read.and_then(|identity| self.of(&identity)).ok_or_else(|| {
            Diagnostic::error(
                "The identity in this state is damaged",
                "Restore it from a backup, or remove the resource from the state and import it.",
            )
        })
    }
}

/// A way to find the instances of one resource that exist.
#[async_trait]
pub trait Listing<P: Send + Sync + 'static>: Send + 'static {
    /// The description, and the arguments of the `config` block.
    fn schema() -> Schema;

    /// The identity of each, in a stable order.
    async fn list(cx: &Context<P>, config: &Attributes) -> Result<Vec<Attributes>, Diagnostic>;

    /// The arguments that a generated configuration needs beyond those that an import gives.
    async fn arguments(
        _cx: &Context<P>,
        _config: &Attributes,
        _identity: &Attributes,
    ) -> Result<Attributes, Diagnostic> {
        Ok(Attributes::empty())
    }
}

pub struct Search<'a, P> {
    pub resource: &'a dyn Managed<P>,
    pub identifier: &'a Identifier,
    pub config: Value,
    pub limit: usize,
    pub wants_objects: bool,
}

pub struct Listed {
    pub identity: Value,
    pub import_id: String,
    pub object: Option<Value>,
}

/// A [`Listing`] in the protocol's terms, without its Rust types.
#[async_trait]
pub trait Lister<P>: Send + Sync {
    fn schema(&self) -> &Schema;
    fn validate(&self, config: Value) -> Vec<Diagnostic>;
    /// One whose object cannot be read is left out with a warning, so that it does not hide the rest.
    async fn list(&self, cx: &Context<P>, search: Search<'_, P>)
    -> Result<Vec<Listed>, Diagnostic>;
}

struct Finding<L> {
    schema: Schema,
    listing: PhantomData<fn() -> L>,
}

pub(super) fn lister<P: Send + Sync + 'static, L: Listing<P>>() -> Box<dyn Lister<P>> {
    Box::new(Finding::<L> {
        schema: L::schema(),
        listing: PhantomData,
    })
}

#[async_trait]
impl<P: Send + Sync + 'static, L: Listing<P>> Lister<P> for Finding<L> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn validate(&self, config: Value) -> Vec<Diagnostic> {
        self.schema.validate(config, |_| Vec::new())
    }

    async fn list(
        &self,
        cx: &Context<P>,
        search: Search<'_, P>,
    ) -> Result<Vec<Listed>, Diagnostic> {
        let config = self.schema.configured(search.config.clone())?;
        let mut found = L::list(cx, &config).await?;
        if found.len() > search.limit {
            cx.warn(Diagnostic::warning(
                format!("Listed only {} of {}", search.limit, found.len()),
                "Raise `limit` in the `list` block to get the rest.",
            ));
            found.truncate(search.limit);
        }
        let mut all = Vec::new();
        for batch in found.chunks(AT_ONCE) {
            let reads = batch
                .iter()
                .map(|identity| listed::<P, L>(cx, &search, &config, identity));
            for result in join_all(reads.collect::<Vec<_>>()).await {
                match result {
                    Ok(listed) => all.push(listed),
                    Err(error) if cx.cancel.is_cancelled() => return Err(error),
                    Err(error) => cx.warn(Diagnostic {
                        severity: Severity::Warning,
                        detail: format!("{}\n\nIt is left out of the results.", error.detail),
                        path: Vec::new(),
                        ..error
                    }),
                }
            }
        }
        Ok(all)
    }
}

async fn listed<P: Send + Sync + 'static, L: Listing<P>>(
    cx: &Context<P>,
    search: &Search<'_, P>,
    config: &Attributes,
    found: &Attributes,
) -> Result<Listed, Diagnostic> {
    let identity = Value::Map(search.identifier.schema.recorded(found.0.clone())?);
    let import_id = search.identifier.import_id(identity.clone())?;
    let mut object = None;
    if search.wants_objects {
        // An import's warnings are about what it leaves out, which the listing adds.
        let quiet = Context::new(cx.provider.clone(), cx.cancel.clone());
        let mut fields: Fields =
            (search.resource.import(&quiet, &import_id).await?.value).into_fields();
        fields.extend(L::arguments(cx, config, found).await?.0);
        object = Some(Value::Map(search.resource.schema().recorded(fields)?));
    }
    Ok(Listed {
        identity,
        import_id,
        object,
    })
}
