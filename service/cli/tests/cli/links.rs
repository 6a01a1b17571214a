//! The manual's links lead somewhere, and its reference is what the code generates.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::{Desk, Run, in_repository};

fn pages() -> Vec<PathBuf> {
    let mut git = Command::new("git");
    let listed = Run::of(git.args(["ls-files", "*.md"]).current_dir(in_repository(""))).exits(0);
    listed.out.lines().map(|page| in_repository(page).into()).collect()
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(&fs::read_to_string(page).unwrap()) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                let (stem, mut repeats) = (heading.to_lowercase().replace(' ', "-"), 0);
                let mut anchor = stem.clone();
                while anchors.contains(&anchor) {
                    repeats += 1;
                    anchor = format!("{stem}-{repeats}");
                }
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in pages() {
        for event in Parser::new_ext(&fs::read_to_string(&page).unwrap(), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            if dest_url.contains("://") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(&anchor.into())
            {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
            count += 1;
        }
    }
    assert!(broken.is_empty() && count > 100, "{count}: {broken:#?}");
}

#[test]
fn every_page_that_code_or_a_message_names_exists() {
    let mut git = Command::new("git");
    git.args(["grep", "-ohE", "docs/[a-z/-]+\\.md"]).current_dir(in_repository(""));
    for page in Run::of(&mut git).exits(0).out.lines() {
        assert!(Path::new(&in_repository(page)).exists(), "{page}");
    }
}

#[test]
fn the_reference_is_what_the_code_generates() {
    let desk = Desk::new();
    desk.run("manual --markdown .").exits(0);
    let kept = |name| fs::read_to_string(in_repository(&format!("docs/reference/{name}.md")));
    for name in ["api", "checks", "commands", "configuration", "files"] {
        assert!(
            desk.read(&format!("{name}.md")) == kept(name).unwrap(),
            "{name}: run `weir manual --markdown docs/reference`"
        );
    }
}
