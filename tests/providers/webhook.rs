use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Cli, Cluster, eventually};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};
use serde_json::{Value, json};

use crate::site::{ADDRESS, CORE, Published, Site, pods_ever};

const KIND: &str = "MutatingWebhookConfiguration";

/// Hangs up on every call until it is opened, and then denies each.
#[derive(Default)]
struct Webhook {
    is_open: AtomicBool,
    calls: AtomicUsize,
}

impl Webhook {
    /// Its URL, and the certificate that it presents.
    fn serve(self: Arc<Self>) -> (String, String) {
        let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config =
            ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth();
        let config = Arc::new(
            config
                .with_single_cert(vec![own.cert.der().clone()], key)
                .unwrap(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let connection = ServerConnection::new(Arc::clone(&config)).unwrap();
                self.answer(StreamOwned::new(connection, stream));
            }
        });
        (url, own.cert.pem())
    }

    fn answer(&self, stream: StreamOwned<ServerConnection, TcpStream>) -> Option<()> {
        let mut stream = BufReader::new(stream);
        let head = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let mut body = vec![0; length.last()?];
        stream.read_exact(&mut body).ok()?;
        self.calls.fetch_add(1, Relaxed);
        self.is_open.load(Relaxed).then_some(())?;
        let mut review: Value = serde_json::from_slice(&body).ok()?;
        review["response"] = json!({"uid": review["request"].take()["uid"], "allowed": false});
        let review = review.to_string();
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json";
        write!(
            stream.get_mut(),
            "{head}\r\nContent-Length: {}\r\n\r\n{review}",
            review.len()
        )
        .ok()
    }
}

#[test]
fn a_create_ends_only_once_the_webhook_answers_and_a_failed_one_resumes() {
    let (cluster, webhook) = (Cluster::with_nodes(1), Arc::<Webhook>::default());
    let (url, certificate) = Arc::clone(&webhook).serve();
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": KIND,
        "metadata": {"name": "capi", "annotations": {"cert-manager.io/inject-ca-from": "cluster-api/serving"}},
        "webhooks": [{
            "name": "default.cluster.x-k8s.io", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": "Cg=="},
            "rules": [{"apiGroups": ["cluster.x-k8s.io"], "apiVersions": ["v1beta2"], "resources": ["clusters"], "operations": ["CREATE"]}],
        }],
    });
    let (site, more) = (
        Site::new(Cli::Tofu, cluster.provider_block()),
        configuration.to_string(),
    );
    site.configure(
        Published {
            more: &more,
            ..CORE
        },
        None,
        "",
    );

    let run = site.spawn_apply();
    cluster.wait(
        "Secret",
        "kube-system/sh.helm.release.v1.capi-cluster-api.v1",
        |record| record["metadata"]["labels"]["status"] == "deployed",
    );
    let authority = BASE64_STANDARD.encode(certificate);
    cluster.patch(
        KIND,
        "capi",
        &json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": authority}]),
    );
    eventually("the webhook is called again and again", || {
        (webhook.calls.load(Relaxed) > 2).then_some(())
    });
    run.interrupt()
        .assert_failure()
        .assert_says("The webhooks of cluster-api do not answer");
    assert_eq!(site.attributes(ADDRESS)["unfinished"], true);

    let pods = pods_ever(&cluster);
    webhook.is_open.store(true, Relaxed);
    site.apply();
    assert_eq!(pods_ever(&cluster), pods);
    assert_eq!(
        cluster.object(KIND, "capi")["webhooks"][0]["clientConfig"]["caBundle"],
        authority
    );
    site.assert_empty_plan();
}
