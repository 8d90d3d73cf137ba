//! The `Provider` gRPC service: each call is decoded, handed to `terraform` and encoded again.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

use super::{
    dispatch::{Reply, Service, decode, find, identifier},
    proto, reply,
};
use crate::terraform::{Catalog, Diagnostic, Instance, Moved, Provider, Search, Step};

#[tonic::async_trait]
impl<P: Provider> proto::provider_server::Provider for Service<P> {
    async fn get_provider_schema(&self, _: Request<proto::Empty>) -> Reply<proto::Schemas> {
        Ok(Response::new(reply::schemas(&self.shared.catalog)))
    }

    async fn get_resource_identity_schemas(
        &self,
        _: Request<proto::Empty>,
    ) -> Reply<proto::IdentitySchemas> {
        Ok(Response::new(reply::identity_schemas(&self.shared.catalog)))
    }

    async fn validate_provider_config(
        &self,
        request: Request<proto::ValidateProviderRequest>,
    ) -> Reply<proto::ValidateProviderReply> {
        let verdict = self.verdict("ValidateProviderConfig", "provider".into(), |_| {
            let config = decode(request.into_inner().config, &P::schema())?;
            Ok(Catalog::<P>::validate_provider(config))
        });
        let diagnostics = verdict.await?.into_inner().diagnostics;
        Ok(Response::new(proto::ValidateProviderReply { diagnostics }))
    }

    async fn configure_provider(
        &self,
        request: Request<proto::ConfigureRequest>,
    ) -> Reply<proto::Verdict> {
        let request = request.into_inner();
        tracing::debug!(cli_version = request.cli_version, "configuring");
        self.verdict("ConfigureProvider", "provider".into(), |shared| {
            let provider = Catalog::configure_provider(decode(request.config, &P::schema())?)?;
            *shared.provider.lock() = Some(Arc::new(provider));
            Ok(Vec::new())
        })
        .await
    }

    async fn stop_provider(&self, _: Request<proto::Empty>) -> Reply<proto::Empty> {
        tracing::info!("stopping at the CLI's request");
        self.shared.cancel.cancel();
        Ok(Response::new(proto::Empty {}))
    }

    async fn validate_resource_config(
        &self,
        request: Request<proto::ValidateResourceRequest>,
    ) -> Reply<proto::Verdict> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        self.verdict("ValidateResourceConfig", type_name, move |shared| {
            let resource = find(&shared.catalog.resources, &request.type_name)?;
            let config = decode(request.config, resource.schema())?;
            let mut found = Vec::new();
            if !request.capabilities.is_some_and(|cli| cli.write_only) {
                found = resource.schema().refuse_write_only(&config);
            }
            found.extend(resource.validate(config));
            Ok(found)
        })
        .await
    }

    async fn upgrade_resource_state(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Reply<proto::StateReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("UpgradeResourceState", type_name, async move |call| {
            let resource = find(&call.catalog().resources, &request.type_name)?;
            let json = request.state.unwrap_or_default().json;
            Ok(resource.upgrade(request.version, &json)?.into())
        });
        let (state, diagnostics) = answer.await;
        Ok(Response::new(proto::StateReply { state, diagnostics }))
    }

    async fn upgrade_resource_identity(
        &self,
        request: Request<proto::UpgradeRequest>,
    ) -> Reply<proto::IdentityReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("UpgradeResourceIdentity", type_name, async move |call| {
            let json = request.state.unwrap_or_default().json;
            Ok(identifier(call.catalog(), &request.type_name)?
                .stored(&json)?
                .into())
        });
        let (identity, diagnostics) = answer.await;
        Ok(Response::new(proto::IdentityReply {
            identity,
            diagnostics,
        }))
    }

    async fn move_resource_state(
        &self,
        request: Request<proto::MoveRequest>,
    ) -> Reply<proto::MoveReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("MoveResourceState", type_name, async move |call| {
            let json = serde_json::from_slice(&request.source_state.unwrap_or_default().json);
            let provider = request.source_provider.rsplit('/').next();
            let moved = find(&call.catalog().resources, &request.type_name)?.moved(Moved {
                provider: provider.unwrap_or_default().to_owned(),
                type_name: request.source_type_name,
                version: request.source_version,
                json: json.map_err(|_| {
                    Diagnostic::error("Cannot move the resource", "Its state is not JSON.")
                })?,
            })?;
            Ok(proto::MoveReply {
                identity: call.identity(&request.type_name, &moved.value),
                state: Some(moved.value.into()),
                private: moved.private,
                diagnostics: Vec::new(),
            })
        });
        let (reply, diagnostics) = answer.await;
        Ok(Response::new(proto::MoveReply {
            diagnostics,
            ..reply.unwrap_or_default()
        }))
    }

    async fn import_resource_state(
        &self,
        request: Request<proto::ImportRequest>,
    ) -> Reply<proto::ImportReply> {
        let proto::ImportRequest {
            type_name,
            mut id,
            identity,
        } = request.into_inner();
        let answer = self.call(
            "ImportResourceState",
            type_name.clone(),
            async move |call| {
                let resource = find(&call.catalog().resources, &type_name)?;
                if let Some(identity) = identity.filter(|_| id.is_empty()) {
                    let identifier = identifier(call.catalog(), &type_name)?;
                    id = identifier.import_id(decode(identity.data, &identifier.schema)?)?;
                }
                let Instance { value, private } = resource.import(call.context()?, &id).await?;
                Ok(proto::import_reply::Imported {
                    identity: call.identity(&type_name, &value),
                    type_name,
                    state: Some(value.into()),
                    private,
                })
            },
        );
        let (imported, diagnostics) = answer.await;
        Ok(Response::new(proto::ImportReply {
            imported: imported.into_iter().collect(),
            diagnostics,
        }))
    }

    async fn read_resource(&self, request: Request<proto::ReadRequest>) -> Reply<proto::ReadReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("ReadResource", type_name, async move |call| {
            let resource = find(&call.catalog().resources, &request.type_name)?;
            let current = Instance {
                value: decode(request.state, resource.schema())?,
                private: request.private,
            };
            let read = resource.read(call.context()?, current).await?;
            Ok(proto::ReadReply {
                identity: call.identity(&request.type_name, &read.value),
                state: Some(read.value.into()),
                private: read.private,
                diagnostics: Vec::new(),
            })
        });
        let (reply, diagnostics) = answer.await;
        Ok(Response::new(proto::ReadReply {
            diagnostics,
            ..reply.unwrap_or_default()
        }))
    }

    async fn plan_resource_change(
        &self,
        request: Request<proto::PlanRequest>,
    ) -> Reply<proto::PlanReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("PlanResourceChange", type_name, async move |call| {
            let resource = find(&call.catalog().resources, &request.type_name)?;
            let prior = Instance {
                value: decode(request.prior, resource.schema())?,
                private: request.private,
            };
            let config = decode(request.config, resource.schema())?;
            let before = call.identity(&request.type_name, &prior.value);
            let plan = resource.plan(call.context()?, prior, config).await?;
            Ok(proto::PlanReply {
                // An update's must be known, even while the tenant that a release moves to is not.
                identity: call
                    .identity(&request.type_name, &plan.instance.value)
                    .or(before),
                planned: Some(plan.instance.value.into()),
                requires_replace: plan
                    .replacing
                    .into_iter()
                    .map(|name| proto::Path::from_iter([Step::Attribute(name)]))
                    .collect(),
                private: plan.instance.private,
                diagnostics: Vec::new(),
            })
        });
        let (reply, diagnostics) = answer.await;
        Ok(Response::new(proto::PlanReply {
            diagnostics,
            ..reply.unwrap_or_default()
        }))
    }

    async fn apply_resource_change(
        &self,
        request: Request<proto::ApplyRequest>,
    ) -> Reply<proto::ApplyReply> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("ApplyResourceChange", type_name, async move |call| {
            let resource = find(&call.catalog().resources, &request.type_name)?;
            let prior = decode(request.prior, resource.schema())?;
            let planned = Instance {
                value: decode(request.planned, resource.schema())?,
                private: request.private,
            };
            let config = decode(request.config, resource.schema())?;
            let applied = resource
                .apply(call.context()?, prior, planned, config)
                .await?;
            Ok((
                call.identity(&request.type_name, &applied.instance.value),
                applied,
            ))
        });
        let (applied, diagnostics) = answer.await;
        // An error with no state leaves the prior state in place.
        let mut reply = proto::ApplyReply {
            diagnostics,
            ..Default::default()
        };
        if let Some((identity, applied)) = applied {
            reply.identity = identity;
            reply.state = Some(applied.instance.value.into());
            reply.private = applied.instance.private;
            reply.diagnostics.extend(applied.error.map(Into::into));
        }
        Ok(Response::new(reply))
    }

    async fn validate_list_resource_config(
        &self,
        request: Request<proto::LookupRequest>,
    ) -> Reply<proto::Verdict> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        self.verdict("ValidateListResourceConfig", type_name, move |shared| {
            let lister = find(&shared.catalog.lists, &request.type_name)?;
            Ok(lister.validate(decode(request.config, lister.schema())?))
        })
        .await
    }

    type ListResourceStream = BoxStream<'static, Result<proto::ListEvent, Status>>;

    async fn list_resource(
        &self,
        request: Request<proto::ListRequest>,
    ) -> Reply<Self::ListResourceStream> {
        let request = request.into_inner();
        let type_name = request.type_name.clone();
        let answer = self.call("ListResource", type_name, async move |call| {
            let lister = find(&call.catalog().lists, &request.type_name)?;
            let search = Search {
                resource: find(&call.catalog().resources, &request.type_name)?,
                identifier: identifier(call.catalog(), &request.type_name)?,
                config: decode(request.config, lister.schema())?,
                limit: usize::try_from(request.limit).unwrap_or(usize::MAX),
                wants_objects: request.include_object,
            };
            lister.list(call.context()?, search).await
        });
        let (found, diagnostics) = answer.await;
        let events = reply::list_events(found.unwrap_or_default(), diagnostics);
        Ok(Response::new(futures::stream::iter(events).map(Ok).boxed()))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<proto::LookupRequest>,
    ) -> Reply<proto::Verdict> {
        let method = "ValidateDataResourceConfig";
        self.validate_query(method, |c| &c.data_sources, request.into_inner())
            .await
    }

    async fn read_data_source(
        &self,
        request: Request<proto::LookupRequest>,
    ) -> Reply<proto::StateReply> {
        let answer = self.query("ReadDataSource", |c| &c.data_sources, request.into_inner());
        let (state, diagnostics) = answer.await;
        Ok(Response::new(proto::StateReply { state, diagnostics }))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<proto::LookupRequest>,
    ) -> Reply<proto::Verdict> {
        let method = "ValidateEphemeralResourceConfig";
        self.validate_query(method, |c| &c.ephemerals, request.into_inner())
            .await
    }

    async fn open_ephemeral_resource(
        &self,
        request: Request<proto::LookupRequest>,
    ) -> Reply<proto::OpenReply> {
        let answer = self.query(
            "OpenEphemeralResource",
            |c| &c.ephemerals,
            request.into_inner(),
        );
        let (result, diagnostics) = answer.await;
        Ok(Response::new(proto::OpenReply {
            diagnostics,
            result,
        }))
    }

    /// A lookup holds nothing open.
    async fn close_ephemeral_resource(&self, _: Request<proto::Empty>) -> Reply<proto::Verdict> {
        Ok(Response::new(proto::Verdict::default()))
    }
}
