//! Every route: its method, path, role, parameters, body and response.

use reqwest::Method;
use schemars::SchemaGenerator;
use serde_json::{Value, value::RawValue};
use weir_control::LoopStatus;
use weir_inspection::jobs::Answer;
use weir_jobs::JobList;
use weir_model::{cluster::Run, finding::Inspection, reading::Snapshot};
use weir_paging::Silence;
use weir_rollout::AuditEntry;

use crate::{
    alarms::*,
    fabric::*,
    jobs::*,
    plans::*,
    route::{
        Id, NoParams,
        Role::{self, *},
        Route, describe,
    },
    sites::*,
};

macro_rules! routes {
    ($(
        #[doc = $summary:literal]
        $name:ident: $method:ident $path:literal, $role:expr, ($params:ty, $body:ty) -> $response:ty $(| $kind:literal)?;
    )*) => {
        $(
            #[doc = $summary]
            pub struct $name;

            impl Route for $name {
                const METHOD: Method = Method::$method;
                const PATH: &str = $path;
                const ROLE: Option<Role> = $role;
                const SUMMARY: &str = $summary;
                const CONTENT_TYPE: &str = [$($kind,)? "application/json"][0];
                type Params = $params;
                type Body = $body;
                type Response = $response;
            }
        )*

        pub(crate) fn describe_all(paths: &mut Value, schemas: &mut [SchemaGenerator; 2]) {
            $(describe::<$name>(paths, schemas);)*
        }
    };
}

routes! {
    /// The process is alive
    Health: GET "/healthz", None, (NoParams, ()) -> String | "text/plain";
    /// Every device that the server polls has been tried; 503 until then
    Ready: GET "/readyz", None, (NoParams, ()) -> String | "text/plain";
    /// This document
    OpenApi: GET "/api/v1/openapi.json", None, (NoParams, ()) -> Value;
    /// Counters and Weir's own health, in Prometheus's text format
    Metrics: GET "/metrics", Some(Reader), (MetricsParams, ()) -> String | "text/plain";
    /// The agents' own /metrics, for Prometheus's HTTP discovery
    Discovery: GET "/api/v1/discovery", Some(Reader), (NoParams, ()) -> Vec<ScrapeTarget>;
    /// The version, the devices that are silent, and the health of history, paging, peers and workers
    GetStatus: GET "/api/v1/status", Some(Reader), (NoParams, ()) -> ServerStatus;
    /// The latest reading of each device, with any flows
    GetSnapshot: GET "/api/v1/snapshot", Some(Reader), (DeviceFilter, ()) -> Snapshot;
    /// The worst ports, with their rates
    GetPorts: GET "/api/v1/ports", Some(Reader), (PortsParams, ()) -> WorstPorts;
    /// The configured topology, or else the one that LLDP shows
    GetTopology: GET "/api/v1/topology", Some(Reader), (NoParams, ()) -> TopologyFile;
    /// The waivers, `write.bounds` and tested ranges, for `weir inspect` and `weir tune`. Its shape may change with them
    GetRules: GET "/api/v1/rules", Some(Reader), (NoParams, ()) -> Rules;
    /// The intent and what plans have set, for `weir inspect`. Its shape may change with that
    GetIntended: GET "/api/v1/intended", Some(Reader), (NoParams, ()) -> Intended;
    /// What the fabric map draws. Its shape may change with the page
    GetMap: GET "/api/v1/map", Some(Reader), (NoParams, ()) -> Box<RawValue>;
    /// A recording of a time range, with one snapshot on each line. The header `Weir-Damaged` names the damaged files that may have held more
    GetHistory: GET "/api/v1/history", Some(Reader), (HistoryParams, ()) -> Snapshot | "application/x-ndjson";
    /// One port's rates over a time range
    GetSeries: GET "/api/v1/series", Some(Reader), (SeriesParams, ()) -> Series;
    /// The latest inspection; 503 until the first has ended
    GetInspection: GET "/api/v1/inspection", Some(Reader), (NoParams, ()) -> Inspection;
    /// A scheduled report as HTML, CSV or JSON. A browser may give the token as its password
    GetReport: GET "/reports/{schedule}/{file}", Some(Reader), (ReportParams, ()) -> String | "text/html";
    /// An agent's WebSocket, for that node's token
    AgentSocket: GET "/api/v1/agent", Some(Agent), (NoParams, ()) -> ();
    /// Reads the configuration again
    Reload: POST "/api/v1/reload", Some(Operator), (NoParams, ()) -> Value;

    /// The open alarms, worst first, and the silences that are not over
    ListAlarms: GET "/api/v1/alarms", Some(Reader), (NoParams, ()) -> AlarmList;
    /// Acknowledges alarms, and gives them
    Acknowledge: POST "/api/v1/alarms/acknowledge", Some(Operator), (NoParams, AckRequest) -> AlarmList;
    /// Sends a test alarm, and says how each receiver took it
    TestReceivers: POST "/api/v1/alarms/test", Some(Operator), (NoParams, TestRequest) -> TestResults;
    /// Makes a silence
    AddSilence: POST "/api/v1/silences", Some(Operator), (NoParams, SilenceRequest) -> Silence;
    /// Ends a silence
    EndSilence: POST "/api/v1/silences/{id}/end", Some(Operator), (Id, ()) -> Silence;

    /// Every plan, and how far it has come
    ListPlans: GET "/api/v1/plans", Some(Reader), (NoParams, ()) -> Plans;
    /// One plan
    GetPlan: GET "/api/v1/plans/{id}", Some(Reader), (Id, ()) -> Plans;
    /// Makes and saves a plan
    MakePlan: POST "/api/v1/plans", Some(Operator), (DeviceFilter, PlanRequest) -> Planned;
    /// Makes and saves a plan of host routes that keep flows on these paths
    PlanRoutes: POST "/api/v1/routes", Some(Operator), (NoParams, RoutesRequest) -> Planned;
    /// Approves a plan for a time
    ApprovePlan: POST "/api/v1/plans/{id}/approve", Some(Operator), (Id, ApprovalRequest) -> Approved;
    /// Carries out a plan, and checks health between its waves. `result` says how it ended
    ApplyPlan: POST "/api/v1/plans/{id}/apply", Some(Operator), (WriteParams, ()) -> WriteOutcome;
    /// Carries out a plan behind a canary, a control group and a soak
    TryPlan: POST "/api/v1/plans/{id}/trial", Some(Operator), (WriteParams, ()) -> WriteOutcome;
    /// Restores the values that a plan replaced
    RollBackPlan: POST "/api/v1/plans/{id}/rollback", Some(Operator), (WriteParams, ()) -> WriteOutcome;
    /// Stops plans from being applied, or with `end` lets them again
    SetFreeze: POST "/api/v1/freeze", Some(Operator), (NoParams, FreezeRequest) -> Freeze;
    /// Who planned, approved, applied, undid and froze what, and what was refused
    GetAudit: GET "/api/v1/audit", Some(Reader), (NoParams, ()) -> AuditTrail;

    /// What the tuning loop is doing, and has done
    GetTuning: GET "/api/v1/tuning", Some(Reader), (NoParams, ()) -> LoopStatus;
    /// What the balancing loop is doing, and has done
    GetBalancing: GET "/api/v1/balancing", Some(Reader), (NoParams, ()) -> LoopStatus;
    /// What the brake is doing, and has done
    GetBrake: GET "/api/v1/brake", Some(Reader), (NoParams, ()) -> LoopStatus;
    /// What repair has taken out of service, and has done
    GetRepairs: GET "/api/v1/repairs", Some(Reader), (NoParams, ()) -> LoopStatus;

    /// The runs of the last 30 days, and the scheduler's nodes
    ListJobs: GET "/api/v1/jobs", Some(Reader), (NoParams, ()) -> JobList;
    /// A scheduler says that a run has begun, or with `end` that it has ended
    ReportRun: POST "/api/v1/jobs", Some(Job), (NoParams, Run) -> Value;
    /// A job says that it has just ended a step
    ReportStep: POST "/api/v1/steps", Some(Job), (NoParams, StepRequest) -> Value;
    /// Whether the fabric was at fault for a job, or for hosts over a time
    GetVerdict: GET "/api/v1/verdict", Some(Reader), (JobQuery, ()) -> Answer;

    /// The state of this site's long links, and the faults that may show beyond them
    PeerBorder: GET "/api/v1/peer/border", Some(Peer), (NoParams, ()) -> SiteReport;
    /// The plan that other sites must wait for
    PeerTurn: GET "/api/v1/peer/turn", Some(Peer), (NoParams, ()) -> Turn;
    /// A freeze or a thaw that was ordered at another site
    PeerFreeze: POST "/api/v1/peer/freeze", Some(Peer), (NoParams, AuditEntry) -> Freeze;
    /// A job's runs, if this site knows it
    PeerRuns: GET "/api/v1/peer/runs", Some(Peer), (Id, ()) -> Runs;
    /// The verdict on these runs, for this site's devices alone
    PeerVerdict: POST "/api/v1/peer/verdict", Some(Peer), (NoParams, Runs) -> Answer;
}
