//! The provider, and the list of what it offers.

use std::{collections::BTreeMap, marker::PhantomData};

use async_trait::async_trait;

use super::{
    Attributes, Context, Diagnostic, Lookup, Managed, Resource, Schema,
    lifecycle::Lifecycle,
    listing::{Identifier, Identity, Lister, Listing, lister},
    value::Value,
};

/// A configured provider, shared by all handlers.
pub trait Provider: Sized + Send + Sync + 'static {
    /// The description and the arguments of the provider block.
    fn schema() -> Schema;

    /// As [`Resource::validate`].
    fn validate(_config: &Attributes) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// `config` may hold unknown values during a plan, and resources are planned all the same.
    fn configure(config: &Attributes) -> Result<Self, Diagnostic>;

    fn catalog() -> Catalog<Self>;
}

/// Resources, data sources and ephemeral resources by type name.
pub struct Catalog<P> {
    pub resources: BTreeMap<&'static str, Box<dyn Managed<P>>>,
    pub data_sources: BTreeMap<&'static str, Box<dyn Query<P>>>,
    pub ephemerals: BTreeMap<&'static str, Box<dyn Query<P>>>,
    /// These two are keyed by the name of their resource.
    pub identities: BTreeMap<&'static str, Identifier>,
    pub lists: BTreeMap<&'static str, Box<dyn Lister<P>>>,
}

impl<P> Default for Catalog<P> {
    fn default() -> Self {
        Self {
            resources: BTreeMap::new(),
            data_sources: BTreeMap::new(),
            ephemerals: BTreeMap::new(),
            identities: BTreeMap::new(),
            lists: BTreeMap::new(),
        }
    }
}

impl<P: Send + Sync + 'static> Catalog<P> {
    pub fn new() -> Self {
        Self::default()
    }

    #[must_use]
    pub fn resource<R: Resource<P>>(mut self) -> Self {
        let lifecycle = Lifecycle::<P, R>::new();
        self.resources.insert(R::NAME, Box::new(lifecycle));
        self
    }

    /// A resource that also has an identity.
    #[must_use]
    pub fn identified<R: Resource<P>, I: Identity>(mut self) -> Self {
        self.identities.insert(R::NAME, Identifier::new::<I>());
        self.resource::<R>()
    }

    /// A resource that also has an identity and a `list` block.
    #[must_use]
    pub fn listed<R: Resource<P>, I: Identity, L: Listing<P>>(mut self) -> Self {
        self.lists.insert(R::NAME, lister::<P, L>());
        self.identified::<R, I>()
    }

    #[must_use]
    pub fn data_source<L: Lookup<P>>(mut self) -> Self {
        self.data_sources.insert(L::NAME, query::<P, L>());
        self
    }

    #[must_use]
    pub fn ephemeral<L: Lookup<P>>(mut self) -> Self {
        self.ephemerals.insert(L::NAME, query::<P, L>());
        self
    }
}

impl<P: Provider> Catalog<P> {
    /// Checks the provider block.
    pub fn validate_provider(config: Value) -> Vec<Diagnostic> {
        P::schema().validate(config, P::validate)
    }

    /// Makes the provider from its block.
    pub fn configure_provider(config: Value) -> Result<P, Diagnostic> {
        P::configure(&P::schema().configured(config)?)
    }

    /// Everything that is wrong with the declaration of any attribute.
    pub fn defects(&self) -> Vec<String> {
        let provider = P::schema();
        let resources = self.resources.iter().map(|(name, r)| (*name, r.schema()));
        let queries = self.data_sources.iter().chain(&self.ephemerals);
        let queries = queries.map(|(name, query)| (*name, query.schema()));
        std::iter::once(("provider", &provider))
            .chain(resources)
            .chain(queries)
            .chain(
                self.identities
                    .iter()
                    .map(|(name, one)| (*name, &one.schema)),
            )
            .chain(self.lists.iter().map(|(name, list)| (*name, list.schema())))
            .flat_map(|(name, schema)| schema.defects.iter().map(move |d| format!("{name}: {d}")))
            .collect()
    }
}

/// A [`Lookup`] in the protocol's terms, without its Rust types.
#[async_trait]
pub trait Query<P>: Send + Sync {
    fn schema(&self) -> &Schema;
    fn validate(&self, config: Value) -> Vec<Diagnostic>;
    async fn read(&self, cx: &Context<P>, config: Value) -> Result<Value, Diagnostic>;
}

struct Reading<L> {
    schema: Schema,
    lookup: PhantomData<fn() -> L>,
}

fn query<P: Send + Sync + 'static, L: Lookup<P>>() -> Box<dyn Query<P>> {
    Box::new(Reading::<L> {
        schema: L::schema().computed::<L::Output>(),
        lookup: PhantomData,
    })
}

#[async_trait]
impl<P: Send + Sync + 'static, L: Lookup<P>> Query<P> for Reading<L> {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn validate(&self, config: Value) -> Vec<Diagnostic> {
        self.schema.validate(config, L::validate)
    }

    async fn read(&self, cx: &Context<P>, config: Value) -> Result<Value, Diagnostic> {
        let config = self.schema.configured(config)?;
        let output = Value::of(L::read(cx, &config).await?);
        let mut fields = config.0;
        fields.extend(output.into_fields());
        self.schema.recorded(fields).map(Value::Map)
    }
}
