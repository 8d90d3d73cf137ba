//! What users are told of the gates. Each `subject` reads as in "release kube-system/cilium".

use release::gates::{
    Failure, Notice,
    network::{Skipped, Step},
};

use crate::resources::report::{Message, bullets, sentence};

pub fn failure(subject: &str, failure: Failure) -> Message {
    refusal(subject, failure, "Nothing was changed.")
}

/// `lead` begins the advice for a failure that comes before any write.
fn refusal(subject: &str, failure: Failure, lead: &str) -> Message {
    match failure {
        Failure::NodesDenied(error) => Message::failure(format!("Cannot wait for the Nodes of {subject}"), &error).advice(
            "Nothing was changed. Let this identity list and watch Nodes, or set `wait_for_nodes = false`. \
             `network_check` and `canary` need the Nodes too.",
        ),
        Failure::NoPodNetwork(reasons) => Message::error(
            format!("Pods get no network from {subject}"),
            format!("The CNI is in place, but these pods still cannot start:\n{}", bullets(reasons)),
        )
        .advice("Check the CNI's configuration and its plugins on those nodes. If the pods have a fault of their own, delete them, or set `wait_for_nodes = false`."),
        Failure::AmbiguousKind { kind, api_versions } => Message::error(
            format!("Cannot tell which {kind} {subject} waits for"),
            format!("Each of these has the kind:\n{}", bullets(api_versions)),
        )
        .advice("Set `api_version` in that entry of `ready_when`.")
        .at("ready_when"),
        Failure::Network(findings) => {
            let first = findings.iter().map(|found| found.step).min().unwrap_or(Step::Start);
            let advice = if findings.iter().any(|found| found.lost.is_some()) {
                "Find out whether the CNI has cut that node off. If not, apply again: the check leaves unreachable nodes out."
            } else {
                likely_cause(first)
            };
            Message::error(format!("The network check of {subject} failed"), bullets(findings))
                .advice(advice)
                .at("network_check")
        }
        Failure::NetworkCheckRefused(error) => Message::failure(format!("Cannot run the network check of {subject}"), &error)
            .advice(
                "The check lists the pods in kube-system. In its own namespace it creates, lists, watches and deletes pods, Services and a Job. \
                 Its RBAC, quotas and admission must allow that. Or choose another namespace with `network_check.namespace`.",
            )
            .at("network_check"),
        Failure::NoCheckNamespace(name) => Message::error(format!("Cannot run the network check of {subject}"), format!("There is no namespace {name}."))
            .advice(format!("{lead} Create it, or correct `network_check.namespace`."))
            .at("network_check"),
        Failure::NoAgentLeft(agent) => Message::error(
            format!("The update of {subject} would leave no node with a network"),
            format!("The nodeSelector, affinity or tolerations of {agent} would match no node."),
        )
        .advice(format!("{lead} Correct them. To take the CNI off every node on purpose, remove `network_check`."))
        .at("network_check"),
        Failure::NoCanary { matched } => {
            let detail = match matched {
                0 => "`canary.node_selector` matches no reachable node.".to_owned(),
                _ => format!("Of the nodes that `canary.node_selector` matches ({matched}), none runs a DaemonSet that this upgrade changes."),
            };
            Message::error(format!("There is no canary for {subject}"), detail)
                .advice(format!("{lead} Label a node, or correct the selector. `kubectl get nodes --show-labels` shows what there is."))
                .at("canary")
        }
        Failure::Canary(cause) => {
            let is_wait = matches!(*cause, Failure::Cluster(_));
            let what = if matches!(*cause, Failure::Network(_)) { " its network check" } else { "" };
            let mut message = self::failure(subject, *cause);
            message.diagnostic.summary = format!("The canary of {subject} failed{what}");
            let rest = "This attempt has not reached the other nodes. Mend the cause, and apply again.";
            message.advice = if is_wait { rest.to_owned() } else { format!("{}\n\n{rest}", message.advice) };
            message.at("canary")
        }
        Failure::Cluster(error) => Message {
            is_quoting: error.status().is_some(),
            ..Message::error(format!("Cannot update {subject}"), sentence(&error.to_string()))
        },
    }
}

fn likely_cause(step: Step) -> &'static str {
    match step {
        Step::Start => {
            "Check the CNI's configuration and its plugins on those nodes, and that they can pull the image. An `image` of your own must be a busybox."
        }
        Step::Pod => {
            "Check the routes or the tunnel between those nodes, any firewall between them, and the NetworkPolicies of the check's namespace."
        }
        Step::LargePackets => {
            "The pods' MTU is likely larger than the path between those nodes allows. Lower the CNI's MTU."
        }
        Step::Service => {
            "Pods reach each other, so check kube-proxy, or the part of the CNI that replaces it."
        }
        Step::Dns => {
            "Pods reach Services, so check the DNS pods in kube-system, and any NetworkPolicy in front of them."
        }
    }
}

pub fn notice(subject: &str, notice: Notice) -> Message {
    match notice {
        Notice::PodsLeft(pods) => Message::warning(format!("Some pods of {subject} cannot end"), bullets(pods))
            .advice("They go once their nodes recover or are deleted."),
        Notice::NetworkCheckSkipped(skipped) => {
            let (part, why) = match skipped {
                Skipped::NoNodes => ("", "No node is ready to run a pod."),
                Skipped::NoImage => ("", "The cluster runs no CoreDNS whose image the check could use. Set `network_check.image` to a busybox."),
                Skipped::Inconclusive => ("", "With the cluster's CoreDNS image, a probe that must fail has passed, so the others prove nothing. Set `network_check.image` to a busybox."),
                Skipped::DnsAbsent => ("DNS in ", "Pods reach each other and a Service. No pod in kube-system has the label k8s-app=kube-dns."),
                Skipped::DnsUnplaced => ("DNS in ", "Pods reach each other and a Service. No node can run the DNS pods yet."),
            };
            Message::warning(format!("Skipped {part}the network check of {subject}"), "").advice(why)
        }
        Notice::Unstaged(sets) => Message::warning(
            format!("The canary of {subject} does not guard every DaemonSet"),
            format!("`canary.node_selector` matches none of the nodes of these, or all of them:\n{}", bullets(sets)),
        )
        .advice("So a bad version of them is not held to a few nodes. Give the label to one node of each."),
        Notice::Foretold(cause) => {
            let message = refusal(subject, *cause, "The apply will refuse, unless this is mended by then.");
            let summary = message.diagnostic.summary.clone();
            message.into_warning(summary)
        }
        Notice::NoCanaryYet => Message::warning(format!("There is no canary for {subject}"), "")
            .advice("`canary.node_selector` matches no reachable node. This apply needs none, but an upgrade of a DaemonSet would be refused."),
    }
}
