//! Whatever interrupts an install, an upgrade or a destroy, at whichever write, the same command or the next one finishes it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use lab::{Cli, Cluster, Fault, Proxy, Request, Signals, When};

use crate::site::{ADDRESS, CORE, METAL, Published, Site, inventory, manager};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    Kill,
    CtrlC,
    LostReply,
    ServerError,
}

struct Bench {
    site: Site,
    proxy: Proxy,
    cluster: Cluster,
}

impl Bench {
    fn new() -> Self {
        let cluster = Cluster::with_nodes(1);
        let proxy = Proxy::start(&cluster);
        let site = Site::new(Cli::Tofu, proxy.provider_block());
        site.shorten_leases();
        Self {
            site,
            proxy,
            cluster,
        }
    }

    /// Returns whether any of the three commands came as far as that write.
    fn life(&self, disruption: Disruption, write: usize) -> bool {
        let Self { site, cluster, .. } = self;
        site.configure(CORE, Some(METAL), "");
        let pods = cluster.pod_history().len();
        let mut has_struck = self.finish("apply", disruption, write);
        assert_eq!(
            inventory(cluster),
            ["cluster-api v1.11.0", "infrastructure-metal v0.1.0"]
        );
        assert_eq!(cluster.pod_history().len(), pods + 2, "a pod was restarted");

        let converting = Published {
            served: &["v1beta2", "v1"],
            ..METAL.at("v0.2.0")
        };
        site.configure(CORE.at("v1.12.0"), Some(converting), "");
        has_struck |= self.finish("apply", disruption, write);
        assert_eq!(
            inventory(cluster),
            ["cluster-api v1.12.0", "infrastructure-metal v0.2.0"]
        );
        assert_eq!(manager(cluster, METAL.label)["status"]["readyReplicas"], 1);
        site.assert_empty_plan();

        has_struck |= self.finish("destroy", disruption, write);
        assert!(site.instance(ADDRESS).is_none());
        assert_eq!(inventory(cluster), [""; 0]);
        assert_eq!(cluster.names("Deployment", "", ""), [""; 0]);
        assert_eq!(
            cluster.names("Secret", "kube-system", "owner=helm"),
            [""; 0]
        );
        println!("{disruption:?} at write {write}: passed");
        has_struck
    }

    fn finish(&self, command: &str, disruption: Disruption, write: usize) -> bool {
        let signals = Arc::<OnceLock<Signals>>::default();
        let target = Arc::clone(&signals);
        let fault = match disruption {
            Disruption::Kill => Fault::call(move || target.wait().kill()),
            Disruption::CtrlC => Fault::call(move || {
                target.wait().interrupt();
                // So that the signal finds the write still in flight.
                std::thread::sleep(Duration::from_millis(300));
            }),
            Disruption::LostReply => Fault::LoseReply(Duration::from_millis(500)),
            Disruption::ServerError => Fault::Status(500),
        };
        let is_counted = |request: &Request| request.is_write() && !request.is_renewal();
        let fault = self
            .proxy
            .inject(When::matching(is_counted).nth(write), fault);
        let run = self.site.spawn(&[command, "-auto-approve"]);
        signals.get_or_init(|| run.signals());
        let first = run.wait();
        fault.lift();
        self.proxy.come_up();
        if !first.succeeded() {
            let may_end = [Disruption::Kill, Disruption::CtrlC].contains(&disruption);
            assert!(
                may_end && fault.fired(),
                "{disruption:?} at write {write}: {first}"
            );
            let next = self.site.run(&[command, "-auto-approve"]);
            assert!(
                next.succeeded(),
                "{disruption:?} at write {write} is stuck: {next}"
            );
        }
        fault.fired()
    }
}

#[test]
fn a_kill_in_the_second_provider_and_a_ctrl_c_in_the_first_end_well() {
    let bench = Bench::new();
    assert!(bench.life(Disruption::Kill, 13));
    assert!(bench.life(Disruption::CtrlC, 4));
}

#[test]
#[ignore = "slow"]
fn the_whole_matrix_ends_well() {
    use Disruption::{CtrlC, Kill, LostReply, ServerError};
    std::thread::scope(|scope| {
        for disruption in [Kill, CtrlC, LostReply, ServerError] {
            scope.spawn(move || {
                let bench = Bench::new();
                let struck = (1..).take_while(|write| bench.life(disruption, *write));
                assert!(struck.count() > 15);
            });
        }
    });
}
