//! `weir init`.

use std::{
    io::{IsTerminal, stdin},
    path::{Path, PathBuf},
};

use clap::Args;
use console::Term;
use serde_json::json;
use weir_api::{Exit, Failure};
use weir_app::{
    Service, ServiceOptions,
    check::advice,
    init::{Access, InitRequest, Origin, Survey, Typed},
};
use weir_drivers::Endpoint;
use weir_inspection::report::fold_names;
use weir_model::count;
use weir_remote::gnmi::Login;

use super::{check, topology::TableFlags};
use crate::{
    context::Context,
    output::{note, table},
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Cabling sheets, in any format that `weir topology show` reads; or one switch to discover the others from, such as
    /// gnmi://leaf01 or snmp://leaf01
    #[arg(value_name = "SHEET | TARGET")]
    sources: Vec<String>,
    /// Where weir.yaml goes
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// The management address of switches that have none in the sheet, such as {name}.mgmt.example.net
    #[arg(long, value_name = "PATTERN")]
    address: Option<String>,
    /// The port to try [default: each driver's usual ones]
    #[arg(long)]
    port: Option<u16>,
    /// The authority that signed the switches' certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Send the gNMI login without TLS
    #[arg(long, conflicts_with = "ca")]
    plaintext: bool,
    #[command(flatten)]
    tables: TableFlags,
}

pub(crate) async fn run(arguments: Arguments, context: &Context) -> Result<Exit, Failure> {
    let Arguments { mut sources, dir, address, port, ca, plaintext, tables } = arguments;
    let terminal =
        Some(Term::stderr()).filter(|it| it.is_term() && stdin().is_terminal() && !context.json);
    if let (true, Some(terminal)) = (sources.is_empty(), &terminal) {
        sources.extend(ask(
            terminal,
            "A cabling sheet, or one switch such as gnmi://leaf01",
            false,
        )?);
    }
    if address.as_ref().is_some_and(|pattern| !pattern.contains("{name}")) {
        return Err(Failure::usage("--address needs {name} in it, as {name}.mgmt.example.net has"));
    }
    let origin = match &sources[..] {
        [] => {
            return Err(Failure::usage(
                "name a cabling sheet, or one switch such as gnmi://leaf01",
            ));
        }
        [target] if target.contains("://") => Origin::Switch(target.parse::<Endpoint>()?),
        files if files.iter().any(|it| it.contains("://")) => {
            return Err(Failure::usage(
                "give one switch and nothing else: the others are found from it",
            ));
        }
        files => Origin::Sheets(files.iter().map(PathBuf::from).collect(), tables.into()),
    };
    let mut request = InitRequest {
        origin,
        address,
        access: Access { ca, plaintext, port, typed: Typed::default() },
    };
    request.check_folder(&dir)?;
    let mut survey = request.survey().await?;
    while let Some(terminal) = &terminal
        && ask_for_what_is_missing(terminal, &survey, &mut request)?
    {
        survey = request.survey().await?;
    }
    survey.notes.iter().for_each(|text| note("note", text));
    if !survey.has_read_a_switch() {
        return Err(nothing_read(&survey));
    }

    let file = request.write(&survey, &dir)?;
    let service = Service::new(ServiceOptions {
        config_file: Some(file.clone()),
        ..ServiceOptions::default()
    });
    let checked = check::Checked::new(&service).await?;
    let json = || {
        let drivers =
            survey.drivers().map(|(driver, devices)| json!({"driver": driver, "devices": devices}));
        json!({"config": file, "drivers": Vec::from_iter(drivers), "without_address": survey.without_address, "check": checked})
    };
    context.print(json, || {
        [found(&survey), checked.to_string(), next_steps(&survey, &file)].join("\n\n")
    });
    Ok(Exit::complete_if(checked.failed == 0 && survey.without_address.is_empty()))
}

/// Says whether there is anything new to try.
fn ask_for_what_is_missing(
    terminal: &Term,
    survey: &Survey,
    request: &mut InitRequest,
) -> Result<bool, Failure> {
    if let (Some(name), None) = (survey.without_address.first(), &request.address) {
        let question =
            format!("{name} has no address. Its pattern, such as {{name}}.mgmt.example.net");
        request.address = ask(terminal, &question, false)?.filter(|it| it.contains("{name}"));
        if request.address.is_some() {
            return Ok(true);
        }
    }
    let Some((name, why)) = survey.silent.first_key_value() else { return Ok(false) };
    note(
        "note",
        &format!(
            "{} did not answer, such as {name}: {why}. Enter skips a question",
            count(survey.silent.len(), "switch")
        ),
    );
    let Access { typed, ca, .. } = &mut request.access;
    let (username, mut is_new) = (ask(terminal, "gNMI user", false)?, false);
    if let Some(username) = username {
        let password = ask(terminal, "gNMI password", true)?.unwrap_or_default();
        (typed.login, is_new) = (Some(Login { username, password }), true);
        *ca = ask(terminal, "File of the switches' certificate authority", false)?
            .map(PathBuf::from)
            .or(ca.take());
    }
    if let Some(community) = ask(terminal, "SNMP community", true)? {
        (typed.community, is_new) = (Some(community), true);
    }
    Ok(is_new)
}

fn ask(terminal: &Term, question: &str, is_secret: bool) -> Result<Option<String>, Failure> {
    let read = || {
        if is_secret {
            terminal.read_secure_line()
        } else {
            terminal.read_line().map(|it| it.trim().to_owned())
        }
    };
    let answer =
        terminal.write_str(&format!("{}: ", weir_model::printable(question))).and_then(|()| read());
    Ok(Some(answer.map_err(Failure::incomplete)?).filter(|answer| !answer.is_empty()))
}

fn nothing_read(survey: &Survey) -> Failure {
    match survey.silent.first_key_value() {
        Some((name, why)) => Failure::incomplete(format!(
            "no switch answered, and nothing was written. {name}: {why}. {}. Logins come from WEIR_GNMI_USERNAME and WEIR_GNMI_PASSWORD, or WEIR_SNMP_COMMUNITY",
            advice(why)
        )),
        None if survey.without_address.is_empty() => {
            Failure::usage("the sheet has no switch: --device-table can say which devices are")
        }
        None => Failure::usage(
            "no switch has an address: give --address '{name}.mgmt.example.net', or a --device-table",
        ),
    }
}

fn found(survey: &Survey) -> String {
    let row = |what: &str, names: Vec<&String>| {
        [what.to_owned(), names.len().to_string(), fold_names(names)]
    };
    let others = [
        ("no answer", Vec::from_iter(survey.silent.keys())),
        ("no address", Vec::from_iter(&survey.without_address)),
    ];
    let drivers = survey.drivers().map(|(driver, names)| (driver, Vec::from_iter(names)));
    let rows = drivers.chain(others).filter(|(_, names)| !names.is_empty());
    table(["DRIVER", ">COUNT", "DEVICES"], rows.map(|(what, names)| row(what, names)))
}

fn next_steps(survey: &Survey, file: &Path) -> String {
    let file = file.strip_prefix(".").unwrap_or(file).display().to_string();
    let mut lines = vec![format!("Wrote {file}, which only reads. Next:\n")];
    lines.extend(
        (file != "weir.yaml")
            .then(|| format!("  export WEIR_CONFIG={}", weir_formats::yaml::scalar(&file))),
    );
    lines.push(
        "  weir inspect    # find faults now\n  weir serve      # keep watching, and page"
            .to_owned(),
    );
    if let hosts @ 1.. = survey.hosts_not_read() {
        lines.push(format!(
            "\n{} will be seen only from the switches, until weir-agent runs there.",
            count(hosts, "host")
        ));
    }
    lines.join("\n")
}
