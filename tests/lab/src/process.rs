//! Child processes and temporary folders that cannot outlive the test process.

use std::{
    fmt,
    fs::{self, File},
    os::unix::{fs::FileExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};

/// No command that a test runs should take this long.
const COMMAND_DEADLINE: Duration = Duration::from_mins(10);

/// A shell that leads a process group, and runs its script once our end of its stdin closes.
///
/// The kernel closes that end however we die, which covers statics and `kill -9`; `Drop` does not.
struct Guardian(Child);

impl Guardian {
    fn new(script: &str, argument: &Path) -> Self {
        let shell = Command::new("/bin/sh")
            .args([
                "-c",
                &format!("trap '' INT TERM HUP; read _; {script}"),
                "lab",
            ])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("start /bin/sh"))
    }

    fn group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        // `wait` closes stdin first.
        self.0.wait().ok();
    }
}

/// A temporary folder.
pub struct Folder {
    path: PathBuf,
    _guardian: Guardian,
}

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("lab-").tempdir();
        let path = folder.expect("make a temporary folder").keep();
        // The second try is for a server that was still writing during the first.
        let script = r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        Self {
            _guardian: Guardian::new(script, &path),
            path,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, and any folders above it, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("make a folder");
        fs::write(&path, content).expect("write a file");
        path
    }
}

impl Default for Folder {
    fn default() -> Self {
        Self::new()
    }
}

/// A running command. Dropping it kills the command and all its children.
pub struct Run {
    command: String,
    started: Instant,
    exit: Arc<Exit>,
    stdout: File,
    stderr: File,
    signals: Signals,
}

#[derive(Default)]
struct Exit {
    seen: Mutex<Option<(ExitStatus, Instant)>>,
    changed: Condvar,
}

impl Run {
    /// Starts a command in a process group of its own, and captures what it prints.
    pub fn start(command: &mut Command) -> Self {
        let guardian = Guardian::new("kill -s KILL 0", Path::new(""));
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("make a file"));
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        let text = words.join(" ");
        // `make test` sets it: with many Go programs at once, their idle threads spin away much of the CPU.
        command.envs(std::env::var_os("GOMAXPROCS").map(|count| ("GOMAXPROCS", count)));
        let started = Instant::now();
        let mut child = command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().expect("share a file"))
            .stderr(stderr.try_clone().expect("share a file"))
            .process_group(guardian.group())
            .spawn()
            .unwrap_or_else(|error| panic!("start `{text}`: {error}"));
        let exit = Arc::<Exit>::default();
        let reported = Arc::clone(&exit);
        std::thread::spawn(move || {
            let status = child.wait().expect("wait for a child");
            *reported.seen.lock().unwrap() = Some((status, Instant::now()));
            reported.changed.notify_all();
        });
        Self {
            command: text,
            started,
            exit,
            stdout,
            stderr,
            signals: Signals(Arc::new(guardian)),
        }
    }

    /// A handle with which another thread can interrupt or kill the command.
    pub fn signals(&self) -> Signals {
        self.signals.clone()
    }

    /// Presses Ctrl-C, and waits for the command to end.
    pub fn interrupt(self) -> Output {
        self.signals.interrupt();
        self.wait()
    }

    /// Kills the command and its children.
    pub fn kill(self) -> Output {
        self.signals.kill();
        self.wait()
    }

    pub fn is_running(&self) -> bool {
        self.exit.seen.lock().unwrap().is_none()
    }

    /// What it has printed so far: stdout, then stderr.
    pub fn printed(&self) -> String {
        read(&self.stdout) + &read(&self.stderr)
    }

    #[track_caller]
    pub fn wait(self) -> Output {
        let Some((status, ended)) = self.exit_within(COMMAND_DEADLINE) else {
            panic!("`{}` never ended:\n{}", self.command, self.printed());
        };
        Output {
            command: self.command.clone(),
            code: status.code(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            elapsed: ended - self.started,
        }
    }

    fn exit_within(&self, limit: Duration) -> Option<(ExitStatus, Instant)> {
        let Exit { seen, changed } = &*self.exit;
        let waited = changed.wait_timeout_while(seen.lock().unwrap(), limit, |seen| seen.is_none());
        *waited.unwrap().0
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.signals.kill();
        self.exit_within(COMMAND_DEADLINE);
    }
}

/// Reads without moving the offset, which the child shares.
fn read(file: &File) -> String {
    let length = file.metadata().expect("measure a file").len();
    let mut bytes = vec![0; usize::try_from(length).expect("output fits in memory")];
    file.read_exact_at(&mut bytes, 0).expect("read a file");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Signals a command's whole process group, as a terminal does.
///
/// It keeps the group's leader unreaped, so the group's id cannot pass to another process.
#[derive(Clone)]
pub struct Signals(Arc<Guardian>);

impl Signals {
    pub fn interrupt(&self) {
        self.send(Signal::SIGINT);
    }

    pub fn kill(&self) {
        self.send(Signal::SIGKILL);
    }

    fn send(&self, signal: Signal) {
        // It fails only if all of the group have ended.
        killpg(Pid::from_raw(self.0.group()), signal).ok();
    }
}

/// How a command ended.
#[derive(Debug, Clone)]
pub struct Output {
    command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether either stream holds the text, however the CLI wrapped or indented it.
    pub fn says(&self, text: &str) -> bool {
        let flat = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = flat(text);
        flat(&self.stdout).contains(&text) || flat(&self.stderr).contains(&text)
    }

    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.succeeded(), "expected success, but {self}");
        self
    }

    #[track_caller]
    pub fn assert_failure(&self) -> &Self {
        assert_eq!(self.code, Some(1), "expected failure, but {self}");
        self
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        assert!(self.says(text), "expected {text:?}, but {self}");
        self
    }

    #[track_caller]
    pub fn assert_never_says(&self, text: &str) -> &Self {
        assert!(!self.says(text), "did not expect {text:?}, but {self}");
        self
    }

    /// Stdout as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}), but {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => writeln!(f, "`{}` exited with {code}:", self.command)?,
            None => writeln!(f, "`{}` was killed:", self.command)?,
        }
        write!(f, "{}{}", self.stdout, self.stderr)
    }
}
