//! Runs one of the user's programs: with no terminal, and with bounds on time and output.

use std::{
    ffi::OsStr,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    time::timeout,
};

const OUTPUT_LIMIT: usize = 1 << 20;
/// How long the last words of a helper that has failed may take to arrive.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Helper {
    command: Command,
    /// How much of stdout is read. The pipe is then closed.
    pub stdout_limit: usize,
    pub stdout: Vec<u8>,
    /// What it has said so far, even if it did not finish.
    pub stderr: Vec<u8>,
}

pub enum Unfinished {
    Start(io::Error),
    Read(io::Error),
    Deadline,
}

impl Helper {
    pub fn new<'a>(
        program: impl AsRef<OsStr>,
        args: &[impl AsRef<OsStr>],
        variables: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let mut command = Command::new(program);
        command
            .args(args)
            .envs(variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        // In a group of its own it cannot read the terminal, and its children can be ended with it.
        #[cfg(unix)]
        command.process_group(0);
        Self {
            command,
            stdout_limit: OUTPUT_LIMIT,
            stdout: Vec::new(),
            stderr: Vec::new(),
        }
    }

    /// Waits until the helper has exited and stdout is closed. An agent that it started may hold
    /// stderr for longer.
    pub async fn run(&mut self, input: &str, time: Duration) -> Result<ExitStatus, Unfinished> {
        let mut running = Running(self.command.spawn().map_err(Unfinished::Start)?);
        let child = &mut running.0;
        let mut stderr = child.stderr.take();
        let listen = async {
            drain(stderr.as_mut(), &mut self.stderr, OUTPUT_LIMIT).await?;
            stderr = None;
            std::future::pending().await
        };
        let finish = async {
            let stdin = child.stdin.take();
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // A helper that needs no input may have exited already.
                    stdin.write_all(input.as_bytes()).await.ok();
                }
            };
            // At once, because a filter stops reading while its own output waits.
            let read = drain(child.stdout.take(), &mut self.stdout, self.stdout_limit);
            tokio::join!(feed, read).1?;
            child.wait().await
        };
        let status = tokio::select! {
            status = timeout(time, finish) => status.map_err(|_| Unfinished::Deadline)?,
            failure = listen => failure,
        };
        let status = status.map_err(Unfinished::Read)?;
        if !status.success() {
            let rest = drain(stderr.as_mut(), &mut self.stderr, OUTPUT_LIMIT);
            timeout(LAST_WORDS, rest).await.ok();
        } else if let Some(mut stderr) = stderr {
            // A closed pipe would kill that agent at its next word.
            tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        }
        Ok(status)
    }
}

/// Ends the helper and its children if it is dropped unfinished.
struct Running(Child);

#[cfg(unix)]
impl Drop for Running {
    fn drop(&mut self) {
        use nix::sys::signal::{Signal, killpg};
        // There is an id only until the child has been reaped, so it cannot be another's.
        if let Some(id) = self.0.id().and_then(|id| i32::try_from(id).ok()) {
            let _ = killpg(nix::unistd::Pid::from_raw(id), Signal::SIGKILL);
        }
    }
}

async fn drain(
    pipe: Option<impl AsyncRead + Unpin>,
    into: &mut Vec<u8>,
    limit: usize,
) -> io::Result<()> {
    if let Some(pipe) = pipe {
        let mut pipe = pipe.take(limit as u64);
        while pipe.read_buf(into).await? > 0 {}
    }
    Ok(())
}
