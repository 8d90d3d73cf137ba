//! The way out: a user who corrects the configuration, and then does only what each error says.

use manifest::Json;

use crate::{
    cluster::{CRD, PAUSED, key},
    config::settings,
    event::{Command, Event},
    rules::{Limit, Rule, Violation, is_protected},
    state::{Stored, Workspace, current},
    world::{Report, World},
};

/// No sequence should take more remedies than this.
const ATTEMPTS: usize = 8;

impl World {
    pub fn mend(&mut self) -> Result<(), Violation> {
        self.correct(0)?;
        let (mut error, mut successes) = (String::new(), 0);
        for _ in 0..ATTEMPTS {
            let report = self.command(0, Command::Apply)?;
            let has_changes = report.has_changes();
            // A state that has been superseded only warns while it has nothing to change.
            let superseded = report
                .said
                .into_iter()
                .find(|said| said.starts_with("Another state"));
            match report.error.or(superseded.filter(|_| !has_changes)) {
                Some(latest) => {
                    (error, successes) = (latest, 0);
                    self.follow_advice(0, &error)?;
                }
                None if !has_changes => return Ok(()),
                // A class removes what its tenants have let go of only in the apply after theirs.
                None if successes == 2 => {
                    return Rule::SuccessIsReal.broken("the plan never comes out empty");
                }
                None => successes += 1,
            }
        }
        Rule::AlwaysAWayOut.broken(format!("the apply still fails: {error}"))
    }

    pub fn tear_down(&mut self) -> Result<(), Violation> {
        for (name, chore) in [("red", "unpause-red"), ("green", "unpause-green")] {
            let tenant = self.cluster().get(&key("Cluster", &self.site.name, name));
            if tenant.is_some_and(|tenant| tenant.annotation(PAUSED) == Some("by hand")) {
                self.happen(Event::Kubectl(chore))?;
            }
        }
        self.destroy(1)?;
        self.destroy(0)
    }

    fn destroy(&mut self, state: usize) -> Result<(), Violation> {
        let (mut error, mut command) = (String::new(), Command::Destroy);
        for _ in 0..ATTEMPTS {
            if self.workspaces[state].state.is_empty() {
                return Ok(());
            }
            self.go_home(state)?;
            error = self.command(state, command)?.error.unwrap_or_default();
            if self.is_about_deposed(state, &error) {
                self.follow_advice(state, &error)?;
            } else if error.contains("`destroy -refresh=false`") {
                command = Command::DestroyNoRefresh;
            } else if error.contains("`disable_webhooks = true`") && error.contains("-hook") {
                self.correct(state)?;
                self.set(state, "disable_webhooks", "on")?;
                self.apply_setting(state, "disable_webhooks", true)?;
            } else if !error.is_empty() {
                self.follow_advice(state, &error)?;
            }
        }
        Rule::AlwaysAWayOut.broken(format!("the destroy still fails: {error}"))
    }

    fn follow_advice(&mut self, state: usize, error: &str) -> Result<(), Violation> {
        let says = |words: &str| error.contains(words);
        let may_take = self.workspaces[state].config.is_on("take_ownership");
        let is_tainted = self
            .main_instance(state)
            .is_some_and(|stored| stored.is_tainted);
        if self.is_about_deposed(state, error) {
            self.command(state, Command::Forget).map(drop)
        } else if says("run `untaint`") && is_tainted {
            self.command(state, Command::Untaint).map(drop)
        } else if says("`take_ownership = true`") && !may_take {
            self.check_shut_out(state, error)?;
            self.set(state, "take_ownership", "on")
        } else if says("Remove it from this state")
            || says("remove it from the state")
            || says("gone for good")
        {
            self.command(state, Command::Forget).map(drop)
        } else if says("from another state, import it") && self.main_instance(state).is_none() {
            self.command(state, Command::Import).map(drop)
        } else if says("`deletion_protection = false`") {
            self.correct(state)?;
            self.apply_setting(state, "deletion_protection", false)
        } else if says("Make the configuration agree with the running cluster") {
            self.agree_with_cluster(state)
        } else if says("delete the objects so that") && says("/app-job") {
            self.happen(Event::Kubectl("delete-job")).map(drop)
        } else if says("Put the values back") {
            self.set(state, "job", "off")
        } else if says("is still in use") {
            let mut chores = ["delete-one", "delete-two", "delete-red", "delete-green"].into_iter();
            let chore = chores.find(|chore| says(&chore.replace("delete-", "/")));
            self.happen(Event::Kubectl(chore.unwrap())).map(drop)
        } else if says("`atomic = false`") {
            self.set(state, "atomic", "off")
        } else if says("stays until you delete it") {
            let chores = ["delete-pod-1", "delete-pod-2", "delete-pod-3"];
            (chores.into_iter()).try_for_each(|chore| self.happen(Event::Kubectl(chore)).map(drop))
        } else if says("remove `rollout` for this edit") {
            self.set(state, "rollout", "off")
        } else if says("`disable_webhooks = true`") && says("-hook") {
            self.set(state, "disable_webhooks", "on")?;
            self.apply_setting(state, "disable_webhooks", true)
        } else {
            Rule::AlwaysAWayOut.broken(format!("the error names no way out that is left: {error}"))
        }
    }

    /// A state that no one has got in the way of needs `take_ownership` only where its create cannot know better.
    fn check_shut_out(&mut self, state: usize, error: &str) -> Result<(), Violation> {
        if self.is_contested {
            return Ok(());
        }
        let Workspace { config, state, .. } = &self.workspaces[state];
        let goes_first =
            config.is_on("create_before_destroy") && state.iter().any(|one| one.is_tainted);
        let has_old_name = error.contains(", of release") || state.iter().any(|one| one.is_deposed);
        // A CRD from `crds/` bears no marks.
        let has_moved_crd = self.has_changed_chart && error.contains(CRD);
        // One kill leaves a Lease and records of one chart, by which the next create knows the rest.
        let is_trail_cold =
            self.limits.contains(&Limit::Killed) && (self.faults > 1 || self.has_changed_chart);
        // A tenant's create marks a shared Secret before there is a Cluster to list it.
        let is_half_shared = self.faults > 0 && error.contains(", which is part of");
        if (goes_first || has_old_name || has_moved_crd)
            || (self.has_lost_trail || is_trail_cold || is_half_shared)
        {
            self.limits.insert(Limit::Unrecognised);
            return Ok(());
        }
        Rule::AlwaysAWayOut.broken(format!(
            "the state is shut out of what only it has touched: {error}"
        ))
    }

    /// No edit reaches a deposed instance, so the one way past it is the `state rm` that its error must name.
    fn is_about_deposed(&self, state: usize, error: &str) -> bool {
        let is_named = |stored: &Stored| error.contains(&format!("/{}", stored.text("name")));
        error.contains("`state rm`")
            && (self.workspaces[state].state.iter()).any(|one| one.is_deposed && is_named(one))
    }

    /// Applies a setting by itself, under the name that the state has.
    fn apply_setting(&mut self, state: usize, setting: &str, value: bool) -> Result<(), Violation> {
        if let Some(stored) = self.main_instance(state) {
            let mut names = settings(self.subject)[0].1.iter();
            self.set(
                state,
                "name",
                names.find(|name| **name == stored.text("name")).unwrap(),
            )?;
        }
        self.agree_with_cluster(state)?;
        let error = self.command(state, Command::Apply)?.error;
        let is_unset = self.main_instance(state).is_some_and(|stored| {
            // Another state may have protected it since this one imported it.
            let root = key("Cluster", &self.site.name, stored.text("name"));
            stored.flag(setting) != value
                || (self.cluster().get(&root)).is_some_and(|live| is_protected(live))
        });
        match error.filter(|_| is_unset) {
            Some(error) if error.contains(setting) && !error.contains("`untaint`") => {
                Rule::AlwaysAWayOut.broken(format!(
                    "`{setting}` cannot be applied as the error says: {error}"
                ))
            }
            Some(error) => self.follow_advice(state, &error),
            None => Ok(()),
        }
    }

    /// Takes the mistakes out of the configuration, and mends the cluster.
    fn correct(&mut self, state: usize) -> Result<(), Violation> {
        self.go_home(state)?;
        let config = self.workspaces[state].config.clone();
        for (name, values) in settings(self.subject) {
            match (*name, config.get(name)) {
                (_, value) if value.starts_with("bad") => {
                    let good = values.iter().find(|value| **value == "good");
                    self.set(state, name, good.unwrap_or(&values[0]))?;
                }
                ("typo" | "deletion_protection", _) => self.set(state, name, "off")?,
                ("class", "off") => self.set(state, name, "1")?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A running Cluster can neither gain a class nor lose it.
    fn agree_with_cluster(&mut self, state: usize) -> Result<(), Violation> {
        let name = self.workspaces[state].config.get("name");
        match self.cluster().get(&key("Cluster", &self.site.name, name)) {
            Some(live) if live.at("/spec/topology").is_null() => self.set(state, "tenant", "plain"),
            Some(_) => self.set(state, "tenant", "topology"),
            None => Ok(()),
        }
    }

    fn main_instance(&self, state: usize) -> Option<&Stored> {
        let workspace = &self.workspaces[state];
        current(&workspace.state, workspace.config.main()).map(|at| &workspace.state[at])
    }

    /// Points the kubeconfig at the cluster that the state was made in, if that still exists, and lets Cluster API act there.
    fn go_home(&mut self, state: usize) -> Result<(), Violation> {
        let is_there = |context: usize| {
            let uid = &self.clusters[context].0.uid;
            (self.workspaces[state].state.iter()).any(|stored| stored.text("cluster_uid") == uid)
        };
        let is_rebuilt_there = (self.workspaces[state].state.iter())
            .any(|stored| stored.text("cluster_address") == World::address(1 - self.context));
        if (is_there(1 - self.context) || is_rebuilt_there) && !is_there(self.context) {
            self.happen(Event::Switch)?;
        }
        if self.cluster().is_held() {
            self.happen(Event::Resume)?;
        }
        Ok(())
    }

    fn set(
        &mut self,
        state: usize,
        name: &'static str,
        value: &'static str,
    ) -> Result<(), Violation> {
        if self.workspaces[state].config.get(name) != value {
            self.happen(Event::Edit(state, name, value))?;
        }
        Ok(())
    }

    fn command(&mut self, state: usize, command: Command) -> Result<Report, Violation> {
        Ok(self
            .happen(Event::Run(state, command, None))?
            .unwrap_or_default())
    }
}
