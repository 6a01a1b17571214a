//! The README and the tutorial, typed into a shell as written.
//!
//! This is a program of its own so that no other test runs beside it: the lab runs in real time,
//! and on a busy machine its gain drowns in noise.

#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tempfile::TempDir;

/// These print measurements, of which only the signs and the units are compared.
const MEASURING: [&str; 5] =
    ["weir inspect", "weir tune", "weir apply", "weir rollback", "weir demo"];
const PLAN_IS: &str = "you run: weir apply ";

struct Shell {
    bash: Child,
    statuses: BufReader<ChildStdout>,
    folder: TempDir,
    count: usize,
}

impl Shell {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let programs = Path::new(env!("CARGO_BIN_EXE_weir")).parent().unwrap();
        let mut bash = Command::new("bash")
            .env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()))
            .env_remove("WEIR_CONFIG")
            .current_dir(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let statuses = BufReader::new(bash.stdout.take().unwrap());
        Self { bash, statuses, folder, count: 0 }
    }

    /// The exit status and the output. For a background command, it waits for the first line.
    fn run(&mut self, command: &str) -> (i32, String) {
        self.count += 1;
        let file = format!(".output{}", self.count);
        let input = self.bash.stdin.as_mut().unwrap();
        writeln!(input, "{{ {command}\n}} >{file} 2>&1 </dev/null; echo $?").unwrap();
        let mut status = String::new();
        self.statuses.read_line(&mut status).unwrap();
        let output = || fs::read_to_string(self.folder.path().join(&file)).unwrap();
        let began = Instant::now();
        while command.ends_with('&') && !output().contains('\n') && began.elapsed().as_secs() < 60 {
            sleep(Duration::from_millis(10));
        }
        (status.trim().parse().unwrap(), output())
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let group = format!("-{}", self.bash.id());
        let _ = (Command::new("kill").args(["--", &group]).status(), self.bash.wait());
    }
}

/// The language and the text of each block of code.
fn blocks(page: &str) -> Vec<(String, String)> {
    let events: Vec<_> = Parser::new(page).collect();
    let block = |pair: &[Event<'_>]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] => {
            Some((language.to_string(), text.to_string()))
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

/// The lines that are not empty, with single spaces. A measurement keeps only its sign.
fn lines(text: &str, is_measured: bool) -> Vec<String> {
    let word = |word: &str| {
        let digits = word.trim_start_matches(['+', '-']);
        if is_measured && digits.starts_with(|c: char| c.is_ascii_digit()) {
            format!("{}N", &word[..word.len() - digits.len()])
        } else {
            word.to_owned()
        }
    };
    let line = |line: &str| line.split_whitespace().map(word).collect::<Vec<_>>().join(" ");
    text.lines().map(line).filter(|line| !line.is_empty()).collect()
}

/// `...` stands for any lines, or for the rest of one.
fn matches(shown: &[String], printed: &[String]) -> bool {
    match (shown, printed) {
        ([], _) => printed.is_empty(),
        ([gap, rest @ ..], _) if gap == "..." => {
            (0..=printed.len()).any(|skipped| matches(rest, &printed[skipped..]))
        }
        ([line, rest @ ..], [first, others @ ..]) => {
            line.strip_suffix("...").map_or(line == first, |start| first.starts_with(start))
                && matches(rest, others)
        }
        (_, []) => false,
    }
}

fn plan_id(text: &str) -> Option<String> {
    Some(text.split_once(PLAN_IS)?.1.split_whitespace().next()?.to_owned())
}

/// Gives the number of commands that it ran.
fn follow(page: &str) -> usize {
    let mut shell = Shell::start();
    let (shown_id, mut real_id) = (plan_id(page), None);
    for (language, text) in blocks(page) {
        if language == "yaml" {
            let name = text.lines().next().unwrap().strip_prefix("# ").unwrap();
            fs::write(shell.folder.path().join(name), &text).unwrap();
        }
        if language != "console" {
            continue;
        }
        for step in format!("\n{text}").split("\n$ ").skip(1) {
            let with_real_id = |text: &str, id: &Option<String>| match (&shown_id, id) {
                (Some(shown), Some(real)) => text.replace(shown, real),
                _ => text.to_owned(),
            };
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let (status, printed) = shell.run(&with_real_id(command, &real_id));
            real_id = real_id.or(plan_id(&printed));
            println!("$ {command}\n{printed}");

            // Both pages inspect a storm.
            assert_eq!(status, i32::from(command == "weir inspect"), "{command}");
            let is_measured = MEASURING.iter().any(|start| command.starts_with(start));
            let shown = lines(&with_real_id(shown, &real_id), is_measured);
            let is_hidden = command.ends_with('&') && shown.is_empty();
            assert!(is_hidden || matches(&shown, &lines(&printed, is_measured)), "{shown:#?}");
        }
    }
    shell.count
}

#[test]
fn the_readme_and_the_tutorial_print_what_they_show() {
    for file in ["README.md", "docs/tutorial.md"] {
        let page =
            fs::read_to_string(format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(follow(&page), page.matches("\n$ ").count());
    }
}

#[test]
fn a_loss_or_a_missing_line_is_not_what_a_page_shows() {
    let shown = lines("...\nthroughput 725.1 Gbps +15.2%\nPlan is ...", true);
    let fits = |printed| matches(&shown, &lines(printed, true));
    assert!(fits("Measuring\nthroughput   700 Gbps  +9%\n\nPlan is applied"));
    assert!(!fits("throughput 700 Gbps -9%\nPlan is applied"));
    assert!(!fits("throughput 700 Gbps +9%"));
}
