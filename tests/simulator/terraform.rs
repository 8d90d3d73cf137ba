//! Terraform's rules for refresh, plan and apply, around the real resources.

use std::sync::{Arc, LazyLock};

use kaas::{
    resources::{clusters::Clusters, connection::Connection},
    terraform::{Catalog, Context, Diagnostic, Instance, Managed, Planned, Provider, value::Value},
};

use crate::{
    config::{Config, Resource, Site},
    event::{Command, Mishap},
    network::{FOR_EVER, Network},
    state::{Action, Change, Plan, Stored, Workspace, attribute, broken_promise, current},
};

static CATALOG: LazyLock<Catalog<Clusters>> = LazyLock::new(Clusters::catalog);

const NOTHING: Instance = Instance {
    value: Value::Null,
    private: Vec::new(),
};

/// One create, update or delete.
#[derive(Clone)]
pub struct Operation {
    pub action: Action,
    pub resource: Resource,
    pub name: String,
    /// For a create, what it replaces.
    pub prior: Option<Stored>,
    /// Whether it is a half of the replacement of a failed create, under a name that the plan knew to be the same.
    pub is_retry: bool,
    /// Where its writes begin in the cluster's journal.
    pub journal: usize,
    pub has_succeeded: bool,
    pub said: Vec<String>,
}

/// What a command has done, as far as it came.
#[derive(Clone, Default)]
pub struct Run {
    pub plan: Option<Arc<Plan>>,
    pub operations: Vec<Operation>,
    /// The resources whose replacement has come as far as its second plan.
    pub replanned: Vec<Resource>,
    /// What the CLI would report as a bug in the provider.
    pub bug: Option<String>,
    /// The warnings that died with the process.
    pub unheard: Vec<String>,
}

pub struct Terraform<'a> {
    pub site: &'a Site,
    pub network: Arc<Network>,
    pub server: String,
    pub run: Run,
    /// The warnings of the plan or the operation that is under way.
    pub said: Vec<String>,
    pub calling: Option<Context<Clusters>>,
}

fn managed(resource: Resource) -> &'static dyn Managed<Clusters> {
    &*CATALOG.resources[resource.type_name()]
}

impl Terraform<'_> {
    pub async fn command(
        &mut self,
        command: Command,
        workspace: &mut Workspace,
    ) -> Result<(), String> {
        let main = workspace.config.main();
        let (saved, known) = (workspace.saved.take(), workspace.known.take());
        let plan = match command {
            Command::Forget => {
                workspace.state.clear();
                return Ok(());
            }
            Command::Taint | Command::Untaint => {
                let at = current(&workspace.state, main).ok_or("there is nothing to taint")?;
                workspace.state[at].is_tainted = command == Command::Taint;
                return Ok(());
            }
            Command::Import => return self.import(main, workspace).await,
            Command::ImportClass => return self.import(Resource::Class, workspace).await,
            Command::ApplySaved => saved.ok_or("there is no saved plan")?,
            _ if self.network.has(Mishap::Blind) => {
                self.network.go_down(FOR_EVER);
                self.plan(command, workspace).await?
            }
            _ => match known {
                Some(plan) => plan,
                None => self.plan(command, workspace).await?,
            },
        };
        self.run.plan = Some(Arc::clone(&plan));
        if command == Command::Plan {
            workspace.saved = Some(plan);
            return Ok(());
        }
        self.network
            .go_down(FOR_EVER * u32::from(self.network.has(Mishap::Dark)));
        self.apply(&plan, &mut workspace.state).await
    }

    /// The CLI starts the plugin anew for a plan and for an apply.
    fn start(&self) -> Arc<Clusters> {
        fastrand::seed(self.network.link.lock().cluster.clock.unsigned_abs());
        let environment = [("KUBE_HOST", &self.server)].into_iter().collect();
        let clusters = Clusters::new(Some(Connection::default()), Some(Vec::new()), environment);
        let network = Arc::clone(&self.network);
        Arc::new(
            clusters
                .unwrap()
                .connecting(move |settings| network.api(&settings.cluster.server)),
        )
    }

    async fn call<T>(
        &mut self,
        provider: &Arc<Clusters>,
        call: impl AsyncFnOnce(&Context<Clusters>) -> Result<T, Diagnostic>,
    ) -> Result<T, String> {
        let cx = Context::new(Arc::clone(provider), self.network.ctrl_c.clone());
        let result = call(self.calling.insert(cx)).await;
        let warnings = self.take_warnings();
        self.said.extend(warnings);
        result.map_err(|error| error.to_string())
    }

    /// Those of the call that has just ended, or that a kill has cut off.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let warnings = self.calling.take().map(Context::into_warnings);
        (warnings.iter().flatten().map(Diagnostic::to_string)).collect()
    }

    async fn ask_plan(
        &mut self,
        provider: &Arc<Clusters>,
        resource: Resource,
        prior: Instance,
        config: Value,
    ) -> Result<Planned, String> {
        self.call(provider, async |cx| {
            managed(resource).plan(cx, prior, config).await
        })
        .await
    }

    async fn import(
        &mut self,
        resource: Resource,
        workspace: &mut Workspace,
    ) -> Result<(), String> {
        if !workspace.config.has(resource) || current(&workspace.state, resource).is_some() {
            return Err("it is not configured, or is managed already".into());
        }
        let (provider, managed) = (self.start(), managed(resource));
        let id = format!("{}/{}", self.site.name, workspace.config.name(resource));
        let import =
            async |cx: &Context<Clusters>| managed.read(cx, managed.import(cx, &id).await?).await;
        let instance = self.call(&provider, import).await?;
        workspace
            .state
            .extend((!instance.value.is_null()).then(|| Stored {
                is_imported: true,
                ..Stored::new(resource, instance)
            }));
        Ok(())
    }

    async fn plan(&mut self, command: Command, workspace: &Workspace) -> Result<Arc<Plan>, String> {
        let (provider, config) = (&self.start(), &workspace.config);
        let refreshes = !matches!(command, Command::ApplyNoRefresh | Command::DestroyNoRefresh);
        let destroys = matches!(command, Command::Destroy | Command::DestroyNoRefresh);
        let (mut state, mut changes) = (Vec::new(), Vec::new());
        for resource in Resource::ALL {
            for mut stored in workspace
                .state
                .iter()
                .filter(|one| one.resource == resource)
                .cloned()
            {
                if refreshes {
                    let read = async |cx: &Context<Clusters>| {
                        managed(resource).read(cx, stored.instance.clone()).await
                    };
                    stored.instance = self.call(provider, read).await?;
                }
                if stored.is_deposed && !stored.instance.value.is_null() {
                    self.ask_plan(provider, resource, stored.instance.clone(), Value::Null)
                        .await?;
                }
                state.extend((!stored.instance.value.is_null()).then_some(stored));
            }
            let prior = current(&state, resource).map(|at| &state[at]);
            // A destroy refreshes by way of a whole plan, whose errors stop it.
            if config.has(resource) && (!destroys || (refreshes && prior.is_some())) {
                let change = self
                    .plan_one(provider, command, config, resource, prior)
                    .await?;
                changes.extend(change.filter(|_| !destroys));
            }
            if let Some(prior) = prior.filter(|_| destroys || !config.has(resource)) {
                let planned = self
                    .ask_plan(provider, resource, prior.instance.clone(), Value::Null)
                    .await?;
                changes.push(Change {
                    resource,
                    action: Action::Delete,
                    planned: planned.instance,
                });
            }
        }
        Ok(Arc::new(Plan {
            config: config.clone(),
            state,
            changes,
            said: std::mem::take(&mut self.said),
        }))
    }

    async fn plan_one(
        &mut self,
        provider: &Arc<Clusters>,
        command: Command,
        config: &Config,
        resource: Resource,
        prior: Option<&Stored>,
    ) -> Result<Option<Change>, String> {
        let mut arguments = Value::from(config.arguments(resource, self.site));
        let is_main = resource == config.main();
        if let (Command::ApplyUnknownName, true, Value::Map(fields)) =
            (command, is_main, &mut arguments)
        {
            fields.insert("name".into(), Value::Unknown);
        }
        let is_forced = command
            == if is_main {
                Command::Replace
            } else {
                Command::ReplaceClass
            };
        let change = |action, planned: Planned| Change {
            resource,
            action,
            planned: planned.instance,
        };
        let mut fresh = NOTHING;
        if let Some(prior) = prior.filter(|prior| !prior.is_tainted) {
            let planned = self
                .ask_plan(
                    provider,
                    resource,
                    prior.instance.clone(),
                    arguments.clone(),
                )
                .await?;
            if planned.replacing.is_empty() && !is_forced {
                return Ok((planned.instance.value != prior.instance.value)
                    .then(|| change(Action::Update, planned)));
            }
            fresh.private = planned.instance.private;
        }
        let planned = self.ask_plan(provider, resource, fresh, arguments).await?;
        Ok(Some(change(
            prior.map_or(Action::Create, |_| Action::Replace),
            planned,
        )))
    }

    /// Each resource depends on the one before, so the first failure ends the apply.
    async fn apply(&mut self, plan: &Plan, state: &mut Vec<Stored>) -> Result<(), String> {
        let provider = &self.start();
        let creates_first = plan.config.is_on("create_before_destroy");
        state.clone_from(&plan.state);
        for change in plan.changes.iter().rev().filter(|_| !creates_first) {
            if matches!(change.action, Action::Delete | Action::Replace) {
                let at = current(state, change.resource).unwrap();
                self.delete(provider, state, at, &change.planned).await?;
            }
        }
        if self.network.has(Mishap::Halt) {
            return Err("another resource has failed".into());
        }
        for change in plan
            .changes
            .iter()
            .filter(|change| change.action != Action::Delete)
        {
            self.write(provider, plan, change, state).await?;
        }
        for resource in Resource::ALL.into_iter().rev() {
            let is_deleted =
                |change: &Change| change.resource == resource && change.action == Action::Delete;
            let is_due = |one: &Stored| {
                one.resource == resource && (one.is_deposed || plan.changes.iter().any(is_deleted))
            };
            while let Some(at) = state.iter().position(is_due) {
                let planned = self
                    .ask_plan(provider, resource, state[at].instance.clone(), Value::Null)
                    .await?;
                self.delete(provider, state, at, &planned.instance).await?;
            }
        }
        Ok(())
    }

    /// The delete half of a replacement is handed the private data of the create's plan.
    async fn delete(
        &mut self,
        provider: &Arc<Clusters>,
        state: &mut Vec<Stored>,
        at: usize,
        planned: &Instance,
    ) -> Result<(), String> {
        let stored = state[at].clone();
        let (resource, name) = (stored.resource, stored.text("name").to_owned());
        let nothing = Instance {
            private: planned.private.clone(),
            ..NOTHING
        };
        let prior = stored.instance.value.clone();
        self.begin(Action::Delete, resource, name, Some(stored), planned)?;
        let delete = async |cx: &Context<Clusters>| {
            managed(resource)
                .apply(cx, prior, nothing, Value::Null)
                .await
        };
        let result = self.call(provider, delete).await;
        self.end(result.is_ok());
        result.map(|_| drop(state.remove(at)))
    }

    async fn write(
        &mut self,
        provider: &Arc<Clusters>,
        plan: &Plan,
        change: &Change,
        state: &mut Vec<Stored>,
    ) -> Result<(), String> {
        let (resource, is_update) = (change.resource, change.action == Action::Update);
        let (at, arguments) = (
            current(state, resource),
            Value::from(plan.config.arguments(resource, self.site)),
        );
        let prior = at
            .filter(|_| is_update)
            .map_or(NOTHING, |at| state[at].instance.clone());
        self.check_ctrl_c()?;
        self.run.replanned.push(resource);
        let planned = self
            .ask_plan(provider, resource, prior.clone(), arguments.clone())
            .await?
            .instance;
        self.hold_to(&change.planned.value, &planned.value, "final plan")?;
        if planned.value == prior.value {
            return Ok(());
        }
        let action = if is_update {
            Action::Update
        } else {
            Action::Create
        };
        let before = current(&plan.state, resource).map(|at| plan.state[at].clone());
        self.begin(
            action,
            resource,
            plan.config.name(resource).into(),
            before,
            &change.planned,
        )?;
        let write = async |cx: &Context<Clusters>| {
            managed(resource)
                .apply(cx, prior.value, planned.clone(), arguments)
                .await
        };
        let result = self.call(provider, write).await;
        self.end(result.as_ref().is_ok_and(|applied| applied.error.is_none()));
        // With no new state the old one stays, and one that was to be deposed is current again.
        let applied = result?;
        let mut stored = Stored::new(resource, applied.instance);
        stored.is_tainted = applied.error.is_some() && !is_update;
        let kept = self.hold_to(
            &planned.value,
            applied
                .error
                .as_ref()
                .map_or(&stored.instance.value, |_| &planned.value),
            "result",
        );
        match at {
            Some(at) if is_update => {
                stored.is_imported = state[at].is_imported && applied.error.is_some();
                state[at] = stored;
            }
            Some(at) => {
                state[at].is_deposed = true;
                state.push(stored);
            }
            None => state.push(stored),
        }
        applied.error.map_or(kept, |error| Err(error.to_string()))
    }

    fn hold_to(&mut self, promised: &Value, actual: &Value, what: &str) -> Result<(), String> {
        broken_promise(promised, actual).map_or(Ok(()), |name| {
            let bug = format!("the provider produced an inconsistent {what}, in `{name}`");
            Err(self.run.bug.insert(bug).clone())
        })
    }

    fn check_ctrl_c(&self) -> Result<(), String> {
        if self.network.ctrl_c.is_cancelled() {
            return Err("interrupted".into());
        }
        Ok(())
    }

    fn begin(
        &mut self,
        action: Action,
        resource: Resource,
        name: String,
        prior: Option<Stored>,
        planned: &Instance,
    ) -> Result<(), String> {
        self.check_ctrl_c()?;
        let plan = self.run.plan.as_ref();
        // Such a create is not handed what the failed one had saved.
        let goes_first = plan.is_some_and(|plan| plan.config.is_on("create_before_destroy"));
        let is_retry = prior.as_ref().is_some_and(|prior| {
            prior.flag("unfinished")
                && !goes_first
                && attribute(&planned.value, "name") == attribute(&prior.instance.value, "name")
        });
        self.said.clear();
        self.run.operations.push(Operation {
            action,
            resource,
            name,
            prior,
            is_retry,
            journal: self.network.link.lock().cluster.journal.len(),
            has_succeeded: false,
            said: Vec::new(),
        });
        Ok(())
    }

    fn end(&mut self, has_succeeded: bool) {
        let operation = self.run.operations.last_mut().unwrap();
        (operation.has_succeeded, operation.said) = (has_succeeded, std::mem::take(&mut self.said));
    }
}
