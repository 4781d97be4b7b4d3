//! `service`: prints a systemd unit or a launchd file that keeps `serve` running for the cluster.

use std::path::Path;

use super::*;
use crate::{config::ProcessRole, secrets::Secrets};

/// Time to save and stop the servers, after the drain.
const STOP_MARGIN_SECONDS: u64 = 30;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ServiceManager {
    Systemd,
    Launchd,
}

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// The service manager [default: launchd on macOS, otherwise systemd]
    #[arg(ignore_case = true)]
    manager: Option<ServiceManager>,
    #[command(flatten)]
    listen: serve::ListenArgs,
}

struct Service {
    name: String,
    /// The program, and the flags that name the cluster file and its state folder.
    program: Vec<String>,
    serve: Vec<String>,
    folder: String,
    state: String,
    environment: Vec<(&'static str, String)>,
    stop_seconds: u64,
}

impl ServiceArgs {
    pub fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let cluster = global.load_untrusted(ProcessRole::Engine, &Secrets::default())?;
        let state = one_line(global.state_folder()?.path())?;
        let serve = [vec!["serve".to_owned()], self.listen.words()].concat();
        // These say where programs, settings and the record of trust are. Keys belong in `.env`.
        let mut environment = Vec::new();
        for name in ["PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "TZ"] {
            if let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) {
                environment.push((name, one_line(Path::new(&value))?));
            }
        }
        let (exe, file) = (one_line(&std::env::current_exe()?)?, one_line(&cluster.file)?);
        let service = Service {
            name: format!("flightdeck-{}", cluster.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-")),
            program: vec![exe, "-c".into(), file, "--state-dir".into(), state.clone()],
            serve,
            folder: one_line(&cluster.file.with_file_name(""))?,
            state,
            environment,
            stop_seconds: cluster.serve.limits.drain_seconds.0.as_secs() + STOP_MARGIN_SECONDS,
        };
        let native = if crate::system::USES_LAUNCHD { ServiceManager::Launchd } else { ServiceManager::Systemd };
        let name = &service.name;
        let (text, steps) = match self.manager.unwrap_or(native) {
            ServiceManager::Systemd => (
                service.systemd_unit(),
                format!(
                    "Save this as ~/.config/systemd/user/{name}.service, then run:\n    \
                     systemctl --user enable --now {name}\n    \
                     loginctl enable-linger    # keeps it running after you log out"
                ),
            ),
            ServiceManager::Launchd => (
                service.launchd_file(),
                format!(
                    "Save this as ~/Library/LaunchAgents/{name}.plist, then run:\n    \
                     launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/{name}.plist"
                ),
            ),
        };
        output::write_content(text.as_bytes())?;
        output::eprintln(&format!(
            "\n{steps}\nA service does not get your shell's variables, so put the cluster's keys in {}.env.\n\
             It cannot ask for trust either. If you have not yet, run: {} trust",
            service.folder,
            global.command_prefix()
        ));
        Ok(())
    }
}

fn one_line(path: &Path) -> CliResult<String> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.into()),
        _ => {
            Err(EngineError::refused(format!("a service file cannot hold {path:?}: it is not one line of UTF-8 text")))
        }
    }
}

impl Service {
    fn systemd_unit(&self) -> String {
        let quote = |word: &str| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"));
        let command = |rest: &[String]| {
            let mut line = quote(&self.program[0]);
            // systemd expands variables in arguments, though not in the program's path.
            for word in self.program[1..].iter().chain(rest) {
                line += &format!(" {}", quote(word).replace('$', "$$"));
            }
            line
        };
        let mut lines = vec![
            "[Unit]".into(),
            format!("Description={}", self.name),
            "\n[Service]".into(),
            format!("ExecStart={}", command(&self.serve)),
            format!("ExecReload={}", command(&["reload".into()])),
            format!("WorkingDirectory={}", self.folder.replace('%', "%%")),
        ];
        for (name, value) in &self.environment {
            lines.push(format!("Environment={}", quote(&format!("{name}={value}"))));
        }
        lines.extend([
            "Restart=on-failure\nRestartSec=5".into(),
            "# 143 is a clean stop. 2 is a bad or untrusted cluster file, which a restart cannot fix.".into(),
            "SuccessExitStatus=143\nRestartPreventExitStatus=2".into(),
            "# Only the engine gets the signal, so that writes under way can finish.\nKillMode=mixed".into(),
            format!("TimeoutStopSec={}", self.stop_seconds),
            "\n[Install]\nWantedBy=default.target\n".into(),
        ]);
        lines.join("\n")
    }

    fn launchd_file(&self) -> String {
        let string = |text: &str| format!("<string>{}</string>", crate::protocol::escape_markup(text));
        let mut lines = vec![
            r#"<?xml version="1.0" encoding="UTF-8"?>"#.into(),
            r#"<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">"#
                .into(),
            "<plist version=\"1.0\">\n<dict>".into(),
            format!("  <key>Label</key>{}", string(&self.name)),
            "  <key>ProgramArguments</key>\n  <array>".into(),
        ];
        lines.extend(self.program.iter().chain(&self.serve).map(|word| format!("    {}", string(word))));
        lines.push("  </array>\n  <key>EnvironmentVariables</key>\n  <dict>".into());
        lines.extend(self.environment.iter().map(|(name, value)| format!("    <key>{name}</key>{}", string(value))));
        lines.extend([
            "  </dict>".into(),
            format!("  <key>WorkingDirectory</key>{}", string(&self.folder)),
            format!("  <key>StandardErrorPath</key>{}", string(&format!("{}/service.log", self.state))),
            "  <key>KeepAlive</key><true/>".into(),
            format!("  <key>ExitTimeOut</key><integer>{}</integer>", self.stop_seconds),
            "</dict>\n</plist>\n".into(),
        ]);
        lines.join("\n")
    }
}
