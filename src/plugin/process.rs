//! Starts the plugin, keeps it alive through signals, and ends it with the CLI.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Request, Response, Status};

use super::{
    controller::{
        Empty,
        grpc_controller_server::{GrpcController, GrpcControllerServer},
    },
    dispatch::Service,
    listener::Listener,
    log, panic,
    proto::provider_server::ProviderServer,
    tls,
};
use crate::terraform::Provider;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Not a secret: it only tells a CLI from a person.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// A plan request holds each value three times, and tonic's own limit is 4 MiB.
const MAX_MESSAGE: usize = 256 << 20;
/// Values nest as deeply as users like, and are walked by recursion.
const STACK: usize = 16 << 20;
/// The CLI kills a plugin that is still there two seconds after it asked it to end.
const GRACE: Duration = Duration::from_secs(1);
/// How long cancelled handlers get to tidy up once the CLI has died.
const ORPHAN_GRACE: Duration = Duration::from_secs(5);

/// `SOURCE` stands for the address in `source-address.txt`.
const USAGE: &str = "\
This program is a plugin: Terraform or OpenTofu (1.11 or later) starts it.
Install it with `make install`, name it in a configuration, and run `init`:

  terraform {
    required_providers {
      kaas = { source = \"SOURCE\" }
    }
  }

Set TF_LOG_PROVIDER=debug to see its log. Its only options are --version and --help.";

fn usage() -> String {
    USAGE.replace("SOURCE", include_str!("../../source-address.txt").trim())
}

/// Why the plugin could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this provider needs plugin protocol 6, which Terraform has had since 1.0")]
    Protocol,
    #[error("the CLI sent no certificate, and TLS is required: unset TF_DISABLE_PLUGIN_TLS")]
    NoCertificate,
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error("cannot start: {0}")]
    Start(#[from] io::Error),
    #[error("cannot serve: {0}")]
    Serve(#[from] tonic::transport::Error),
}

/// The whole program, whether a CLI or a person started it.
pub fn run<P: Provider>() -> ExitCode {
    let say =
        |text: &str, code| writeln!(io::stdout(), "{text}").map_or(ExitCode::FAILURE, |()| code);
    let launched = env::var("TF_PLUGIN_MAGIC_COOKIE").is_ok_and(|cookie| cookie == MAGIC_COOKIE);
    match env::args_os()
        .nth(1)
        .as_ref()
        .and_then(|flag| flag.to_str())
    {
        Some("--version" | "-version" | "-V") => {
            say(&format!("{NAME} {VERSION}"), ExitCode::SUCCESS)
        }
        Some("--help" | "-help" | "-h") => say(&usage(), ExitCode::SUCCESS),
        None if launched => match serve::<P>(io::stdout()) {
            Ok(()) => ExitCode::SUCCESS,
            // The CLI shows a first line that is no handshake, and hides stderr.
            Err(error) => say(&format!("{NAME}: {error}"), ExitCode::FAILURE),
        },
        _ => {
            eprintln!("{}", usage());
            ExitCode::FAILURE
        }
    }
}

/// Serves the CLI that started this process and reads `stdout`, until it is done or dead.
pub fn serve<P: Provider>(stdout: impl Write + Send + 'static) -> Result<(), Error> {
    let versions = env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_default();
    if !versions.split(',').any(|version| version.trim() == "6") {
        return Err(Error::Protocol);
    }
    let certificate = env::var("PLUGIN_CLIENT_CERT").map_err(|_| Error::NoCertificate)?;
    let identity = tls::Identity::trusting(&certificate)?;
    log::install();
    panic::install();
    allow_open_files();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK)
        .enable_all()
        .build()?;
    let result = runtime.block_on(listen::<P>(identity, stdout));
    // Blocking work, such as a render, cannot be cancelled and must not keep the process.
    runtime.shutdown_timeout(GRACE / 4);
    result
}

async fn listen<P: Provider>(
    identity: tls::Identity,
    mut stdout: impl Write + Send + 'static,
) -> Result<(), Error> {
    survive_signals()?;
    let listener = Listener::bind().await?;
    let certificate = BASE64_STANDARD_NO_PAD.encode(&identity.certificate);
    writeln!(stdout, "1|6|{}|grpc|{certificate}", listener.address())?;
    stdout.flush()?;
    tracing::debug!(version = VERSION, address = listener.address(), "listening");

    let shutdown = CancellationToken::new();
    let calls = TaskTracker::new();
    let service = Service::<P>::new(shutdown.child_token(), calls.clone());
    let orphaned = watch_reader(stdout)?;
    let server = tonic::transport::Server::builder()
        .add_service(ProviderServer::new(service).max_decoding_message_size(MAX_MESSAGE))
        .add_service(GrpcControllerServer::new(Controller(shutdown.clone())))
        .serve_with_incoming_shutdown(listener.incoming(&identity.acceptor), shutdown.cancelled());
    let overdue = async {
        shutdown.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        result = server => result?,
        () = overdue => {}
        () = orphaned.cancelled() => {
            shutdown.cancel();
            calls.close();
            tokio::time::timeout(ORPHAN_GRACE, calls.wait()).await.ok();
        }
    }
    Ok(())
}

/// Each cluster of a fleet takes at least one connection, and a shell allows as few as 256 files.
fn allow_open_files() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        if let Ok((now, most)) = getrlimit(RLIMIT_NOFILE) {
            // macOS refuses more, whatever it gives as the most.
            setrlimit(RLIMIT_NOFILE, most.min(10_240).max(now), most).ok();
        }
    }
}

/// Ctrl-C reaches the whole process group. Dying of it would lose the state of a create in flight,
/// so the plugin waits for the CLI to call `StopProvider`. tokio never removes a handler.
fn survive_signals() -> io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        drop(signal(SignalKind::interrupt())?);
        drop(signal(SignalKind::terminate())?);
        drop(signal(SignalKind::hangup())?);
    }
    #[cfg(windows)]
    {
        drop(tokio::signal::windows::ctrl_c()?);
        drop(tokio::signal::windows::ctrl_break()?);
    }
    Ok(())
}

/// Fires when nobody reads `stdout` any more, which on every platform means that the CLI is dead.
/// The CLI discards what follows the handshake.
fn watch_reader(mut stdout: impl Write + Send + 'static) -> io::Result<CancellationToken> {
    let orphaned = CancellationToken::new();
    let alarm = orphaned.clone();
    thread::Builder::new().spawn(move || {
        while writeln!(stdout).and_then(|()| stdout.flush()).is_ok() {
            thread::sleep(Duration::from_secs(1));
        }
        alarm.cancel();
    })?;
    Ok(orphaned)
}

struct Controller(CancellationToken);

#[tonic::async_trait]
impl GrpcController for Controller {
    async fn shutdown(&self, _: Request<Empty>) -> Result<Response<Empty>, Status> {
        self.0.cancel();
        Ok(Response::new(Empty {}))
    }
}
