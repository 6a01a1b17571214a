openapi: 3.1.0
info:
  title: Weir
  version: "1"
  description: Later releases may add routes and fields, and will keep these. Null means unknown.
security: [{token: []}]
paths:
  /healthz:
    get:
      summary: "The process is alive"
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
  /readyz:
    get:
      summary: "Every device that the server polls has been tried; 503 until then"
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
  /api/v1/openapi.json:
    get:
      summary: "This document"
      security: []
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
  /metrics:
    get:
      summary: "Counters and Weir's own health, in Prometheus's text format"
      parameters:
        - {name: part, in: query, schema: {type: string, default: 1/1}, description: "One share of the series, as `2/8`"}
      responses:
        "200": {description: OK, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/discovery:
    get:
      summary: "The agents' own /metrics, for Prometheus's HTTP discovery"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Targets'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/status:
    get:
      summary: "The version, the devices that are silent, and the health of history, paging, peers and workers"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/snapshot:
    get:
      summary: "The latest reading of each device, with any flows"
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/role'
        - $ref: '#/components/parameters/devices'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/ports:
    get:
      summary: "The worst ports, with their rates"
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/role'
        - $ref: '#/components/parameters/devices'
        - $ref: '#/components/parameters/order'
        - $ref: '#/components/parameters/limit'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Ports'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/topology:
    get:
      summary: "The configured topology, or else the one that LLDP shows, as `yaml`"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/rules:
    get:
      summary: "The waivers, `write.bounds` and tested ranges, for `weir inspect` and `weir tune`. Its shape may change with them"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/intended:
    get:
      summary: "The intent and what plans have set, for `weir inspect`. Its shape may change with that"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/map:
    get:
      summary: "What the fabric map draws. Its shape may change with the page"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/history:
    get:
      summary: "A recording of a time range, with one snapshot on each line. The header `Weir-Damaged` names the damaged files that may have held more"
      parameters:
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/devices'
        - $ref: '#/components/parameters/ports'
      responses:
        "200": {description: OK, content: {application/x-ndjson: {schema: {$ref: '#/components/schemas/Snapshot'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/series:
    get:
      summary: "One port's rates over a time range"
      parameters:
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/device'
        - $ref: '#/components/parameters/port'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Series'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/inspection:
    get:
      summary: "The latest inspection; 503 until the first has ended"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Inspection'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/alarms:
    get:
      summary: "The open alarms, worst first, and the silences that are not over"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Alarms'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/alarms/acknowledge:
    post:
      summary: "Acknowledges alarms, and gives them. Needs an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/AckRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Alarms'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/alarms/test:
    post:
      summary: "Sends a test alarm, and says how each receiver took it. Needs an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/TestRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Tested'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/silences:
    post:
      summary: "Makes a silence. Needs an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/SilenceRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Silence'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/silences/{id}/end:
    post:
      summary: "Ends a silence. Needs an operator"
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Silence'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/agent:
    get:
      summary: "An agent's WebSocket. Needs that node's token"
      responses:
        "101": {description: Switching protocols}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/reload:
    post:
      summary: "Reads the configuration again. Needs an operator"
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans:
    get:
      summary: "Every plan, and how far it has come"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Plans'}}}}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: "Makes and saves a plan. Needs an operator"
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/role'
        - $ref: '#/components/parameters/devices'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PlanRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Planned'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans/{id}:
    get:
      summary: "One plan"
      parameters:
        - $ref: '#/components/parameters/id'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Plans'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/audit:
    get:
      summary: "Who planned, approved, applied, undid and froze what, and what was refused"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Trail'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/tuning:
    get:
      summary: "What the tuning loop is doing, and has done"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Tuning'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/balancing:
    get:
      summary: "What the balancing loop is doing, and has done"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Tuning'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/brake:
    get:
      summary: "What the brake is doing, and has done"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Tuning'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/repairs:
    get:
      summary: "What repair has taken out of service, and has done"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Tuning'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/jobs:
    get:
      summary: "The runs of the last 30 days, and the scheduler's nodes"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Jobs'}}}}
        default: {$ref: '#/components/responses/Failure'}
    post:
      summary: "A scheduler says that a run has begun, or with `end` that it has ended. Needs the role job, or an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Run'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/verdict:
    get:
      summary: "Whether the fabric was at fault for a job, or for hosts over a time"
      parameters:
        - {name: id, in: query, schema: {type: string}}
        - {name: hosts, in: query, description: A hostlist, schema: {type: string}}
        - {name: since, in: query, schema: {type: string}}
        - {name: until, in: query, schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Verdict'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/peer/border:
    get:
      summary: "The state of this site's long links, and the faults that may show beyond them. Needs the role peer"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/News'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/peer/turn:
    get:
      summary: "The plan that other sites must wait for. Needs the role peer"
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Turn'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/peer/freeze:
    post:
      summary: "A freeze or a thaw that was ordered at another site. Needs the role peer"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Deed'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Freeze'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/peer/runs:
    get:
      summary: "A job's runs, if this site knows it. Needs the role peer"
      parameters:
        - {name: id, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Runs'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/peer/verdict:
    post:
      summary: "The verdict on these runs, for this site's devices alone. Needs the role peer"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Runs'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Verdict'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/routes:
    post:
      summary: "Makes and saves a plan of host routes that keep flows on these paths. Needs an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/RoutesRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Planned'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/steps:
    post:
      summary: "A job says that it has just ended a step. Needs the role job, or an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Step'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/freeze:
    post:
      summary: "Stops plans from being applied, or with `end` lets them again. Needs an operator"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/FreezeRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Freeze'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans/{id}/approve:
    post:
      summary: "Approves a plan for a time. Needs an operator"
      parameters:
        - $ref: '#/components/parameters/id'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/ApprovalRequest'}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Deed'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans/{id}/apply:
    post:
      summary: "Carries out a plan, and checks health between its waves. Needs an operator. `result` says how it ended"
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/force'
        - $ref: '#/components/parameters/no_watch'
        - $ref: '#/components/parameters/watch_ns'
        - $ref: '#/components/parameters/progress'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Outcome'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans/{id}/trial:
    post:
      summary: "Carries out a plan behind a canary, a control group and a soak. Needs an operator"
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/force'
        - $ref: '#/components/parameters/watch_ns'
        - $ref: '#/components/parameters/progress'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Outcome'}}}}
        default: {$ref: '#/components/responses/Failure'}
  /api/v1/plans/{id}/rollback:
    post:
      summary: "Takes a plan back. Needs an operator"
      parameters:
        - $ref: '#/components/parameters/id'
        - $ref: '#/components/parameters/skip_conflicts'
        - $ref: '#/components/parameters/no_watch'
        - $ref: '#/components/parameters/watch_ns'
        - $ref: '#/components/parameters/progress'
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Outcome'}}}}
        default: {$ref: '#/components/responses/Failure'}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Failure:
      description: 400 bad input, 401 no token, 403 the wrong role, 409 refused, 503 incomplete or busy
      content:
        application/json:
          schema:
            type: object
            required: [error, kind]
            properties:
              error: {type: string}
              kind: {enum: [refused, bad-input, incomplete, left-changed]}
  parameters:
    site: {name: site, in: query, schema: {type: string}, description: "Sites, with commas"}
    role: {name: role, in: query, schema: {type: string}, description: "Roles, with commas"}
    devices: {name: devices, in: query, schema: {type: string}, description: A hostlist}
    ports: {name: ports, in: query, schema: {type: string}, description: "DEVICE:PORT, with commas"}
    device: {name: device, in: query, required: true, schema: {type: string}}
    port: {name: port, in: query, required: true, schema: {type: string}}
    since: {name: since, in: query, schema: {type: string, default: 1h ago}, description: "RFC 3339, or `2h ago`"}
    until: {name: until, in: query, schema: {type: string, default: now}}
    order: {name: order, in: query, schema: {enum: [worst, load, pauses, marks, errors], default: worst}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 0, default: 100}}
    skip_conflicts: {name: skip_conflicts, in: query, schema: {type: boolean, default: false}}
    force: {name: force, in: query, schema: {type: boolean, default: false}, description: Goes on in spite of critical findings}
    no_watch: {name: no_watch, in: query, schema: {type: boolean, default: false}, description: Only writes and reads back}
    watch_ns: {name: watch_ns, in: query, schema: {type: integer}, description: "The shortest measurement: 10 s, or in a trial `tuning.block`"}
    progress:
      name: progress
      in: query
      schema: {type: boolean, default: false}
      description: "The answer is then lines of JSON, with the status 200: each has `progress`, but for the last, which is the outcome or a failure"
    id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Time: {type: string, format: date-time}
    Figure: {type: [number, "null"]}
    Coverage:
      type: object
      required: [checked, expected, silent]
      properties:
        checked: {type: integer}
        expected: {type: integer}
        silent: {type: array, items: {type: object, required: [name, kind, error]}}
    Status:
      type: object
      required: [version, coverage, history, paging, peers, workers]
      properties: {coverage: {$ref: '#/components/schemas/Coverage'}}
    Targets: {type: array, items: {type: object, required: [targets, labels]}}
    Snapshot:
      type: object
      required: [time, devices]
      properties:
        time: {$ref: '#/components/schemas/Time'}
        devices:
          type: array
          items:
            type: object
            required: [name, kind, ports]
            properties:
              kind: {enum: [switch, host]}
              error: {type: string}
              flows: {type: array, items: {type: object}}
              ports:
                type: array
                items:
                  type: object
                  required: [name, counters]
                  properties:
                    counters: {type: object, additionalProperties: {type: integer}}
                    priorities: {type: object, additionalProperties: {type: object}}
    Rates:
      type: object
      description: "`load` and `paused` are shares, and events are for each second"
      required: [device, port]
      properties:
        speed_bps: {$ref: '#/components/schemas/Figure'}
        rx_bps: {$ref: '#/components/schemas/Figure'}
        tx_bps: {$ref: '#/components/schemas/Figure'}
        load: {$ref: '#/components/schemas/Figure'}
        paused: {$ref: '#/components/schemas/Figure'}
        rx_pause_frames: {$ref: '#/components/schemas/Figure'}
        tx_pause_frames: {$ref: '#/components/schemas/Figure'}
        marks: {$ref: '#/components/schemas/Figure'}
        drops: {$ref: '#/components/schemas/Figure'}
        errors: {$ref: '#/components/schemas/Figure'}
    Ports:
      type: object
      required: [time, coverage, ports]
      properties:
        coverage: {$ref: '#/components/schemas/Coverage'}
        ports: {type: array, items: {$ref: '#/components/schemas/Rates'}}
    Series:
      type: object
      required: [points]
      properties:
        points:
          type: array
          items:
            type: object
            required: [time, rates]
            properties: {rates: {oneOf: [{$ref: '#/components/schemas/Rates'}, {type: "null"}]}}
    Changes: {type: array, items: {type: object, required: [target, setting, old, new, reason]}}
    PlanRequest:
      type: object
      required: [file, params]
      properties:
        file: {type: string, description: What to call it in errors}
        params: {type: string, description: The text of a parameters file}
        force: {type: boolean}
    Run:
      type: object
      required: [id, hosts, start]
      properties:
        id: {type: string}
        name: {type: string}
        user: {type: string}
        hosts: {type: string, description: A hostlist}
        start: {type: string, format: date-time}
        end: {type: [string, "null"], format: date-time}
    Jobs:
      type: object
      required: [runs, cluster, error]
      properties: {runs: {type: array, items: {$ref: '#/components/schemas/Run'}}}
    Verdict:
      type: object
      required: [verdict, runs, findings, worst_ports, neighbours, coverage, watched, doubts, paragraph]
      properties: {verdict: {enum: [fabric, no-fabric-cause, cannot-tell]}}
    RoutesRequest:
      type: object
      required: [paths]
      properties:
        paths:
          type: array
          description: "Each is the ports by which a flow leaves, from its NIC on. At most 64 MiB in all"
          items: {type: array, items: {type: object, required: [device, port]}}
    Planned:
      type: object
      required: [id, changes, warnings, coverage]
      properties:
        changes: {$ref: '#/components/schemas/Changes'}
        no_timed_rollback: {$ref: '#/components/schemas/Words', description: Devices that would not undo a trial by themselves}
        origin: {$ref: '#/components/schemas/Origin'}
    Origin:
      type: [object, "null"]
      description: What the parameters rest on, if a search chose them
      required: [inputs, predicted, assumptions, broken_limits, edited]
      properties:
        edited: {type: boolean, description: "The values were edited after the search, so the prediction is not for them"}
    Progress:
      type: object
      required: [id, status, time, actor, changes]
      properties:
        changes: {$ref: '#/components/schemas/Changes'}
        origin: {$ref: '#/components/schemas/Origin'}
        measurements: {type: array, items: {$ref: '#/components/schemas/Measurement'}}
    Measurement:
      type: [object, "null"]
      required: [operation, time, devices_measured, devices_expected, throughput_of, throughput_bps, step_ns, paused, pause_frames, marks, drops]
      properties:
        operation: {enum: [apply, trial, rollback]}
        throughput_of: {type: string, description: A hostlist}
        throughput_bps: {$ref: '#/components/schemas/Comparison'}
        step_ns: {$ref: '#/components/schemas/Comparison'}
        paused: {$ref: '#/components/schemas/Comparison', description: The mean share of time for which a port was paused}
        pause_frames: {$ref: '#/components/schemas/Comparison', description: In a second}
        marks: {$ref: '#/components/schemas/Comparison', description: In a second}
        drops: {$ref: '#/components/schemas/Comparison', description: In a second}
        undone_because: {type: string}
    Comparison:
      type: object
      required: [before, after]
      properties: {before: {$ref: '#/components/schemas/Estimate'}, after: {$ref: '#/components/schemas/Estimate'}}
    Estimate:
      type: [object, "null"]
      required: [mean, error, samples]
      properties: {error: {$ref: '#/components/schemas/Figure', description: Half the width of the 95% confidence interval}}
    Plans:
      type: object
      required: [plans]
      properties: {plans: {type: array, items: {$ref: '#/components/schemas/Progress'}}}
    Outcome:
      allOf: [{$ref: '#/components/schemas/Progress'}]
      required: [result, problems]
      properties:
        result: {enum: [done, refused, undone, stuck]}
        problems: {type: array}
        undone_because: {type: [string, "null"], description: "What was wrong with the fabric, if that undid the plan"}
        measurement: {$ref: '#/components/schemas/Measurement'}
        unreached: {$ref: '#/components/schemas/Unreached'}
    ApprovalRequest:
      type: object
      properties:
        from: {$ref: '#/components/schemas/Time'}
        for_ns: {type: integer, description: Four hours if it is left out}
    Step:
      type: object
      required: [job, hosts, step_ns]
      properties: {job: {type: string}, hosts: {type: string, description: A hostlist}, step_ns: {type: integer}}
    Tuning:
      type: object
      required: [mode, state, detail, plan, learnt, left_alone, events]
      properties:
        mode: {enum: ["off", advise, auto]}
        state: {enum: ["off", watching, searching, awaiting-leave, trying, braking, repairing]}
        detail: {type: string}
        plan: {type: [string, "null"]}
        learnt: {type: [object, "null"]}
        left_alone: {type: array, items: {type: string}}
        events:
          type: array
          items:
            type: object
            required: [time, outcome, plan, detail]
            properties: {outcome: {enum: [no-change, advised, kept, undone, no-verdict, mended, released, repaired]}}
    News:
      type: object
      required: [version, sites, interval_ns, border, frozen]
      properties: {border: {type: object, required: [ends, causes, busy]}}
    Turn: {type: object, required: [plan], properties: {plan: {type: [string, "null"]}}}
    Runs: {type: object, required: [runs], properties: {runs: {type: array, items: {type: object}}}}
    Unreached:
      type: array
      description: The servers of other sites that did not answer
      items: {type: object, required: [site, error]}
    FreezeRequest:
      type: object
      properties: {end: {type: boolean}, reason: {type: string}}
    Freeze:
      type: object
      required: [frozen]
      properties:
        frozen: {oneOf: [{$ref: '#/components/schemas/Deed'}, {type: "null"}]}
        unreached: {$ref: '#/components/schemas/Unreached'}
    Deed:
      type: object
      required: [time, actor, action, plan]
      properties:
        action: {type: string, description: "A plan's status, or approved, refused, frozen or thawed"}
        window: {type: object, required: [from, until]}
        origin: {$ref: '#/components/schemas/Origin', description: Only in the answer to an approval}
        reason: {type: string}
    Trail:
      type: object
      required: [deeds]
      properties: {deeds: {type: array, items: {$ref: '#/components/schemas/Deed'}}}
    Severity: {enum: [info, warning, critical]}
    Words: {type: array, items: {type: string}}
    Finding:
      type: object
      required: [key, check, severity, device, port, site, since, summary, action, evidence, affected]
      properties:
        severity: {$ref: '#/components/schemas/Severity'}
        since: {$ref: '#/components/schemas/Time'}
        affected: {type: array, items: {type: object, required: [device, port]}}
        caused_by: {type: string, description: The key of the finding that this is a symptom of}
        left_to: {type: string, description: The site whose server pages for it}
        is_group: {type: boolean, description: It only stands for the findings that name it as their cause}
    Inspection:
      type: object
      required: [time, findings, coverage, unchecked]
      properties:
        findings: {type: array, items: {$ref: '#/components/schemas/Finding'}}
        coverage: {$ref: '#/components/schemas/Coverage'}
        unchecked: {type: array, items: {type: object, required: [check, why, devices]}}
    Alarm:
      allOf: [{$ref: '#/components/schemas/Finding'}]
      required: [id, opened, affected_ports, stale, muted, acknowledged, paged]
      properties:
        affected_ports: {type: integer, description: "`affected` lists the first 100"}
        muted: {type: [string, "null"], description: Why it pages nobody}
        acknowledged: {type: [object, "null"], required: [by, time, note]}
        paged: {type: object, additionalProperties: {$ref: '#/components/schemas/Severity'}}
    Silence:
      type: object
      required: [id, keys, checks, sites, devices, ports, from, until, by, reason]
    Alarms:
      type: object
      required: [alarms, silences]
      properties:
        alarms: {type: array, items: {$ref: '#/components/schemas/Alarm'}}
        silences: {type: array, items: {$ref: '#/components/schemas/Silence'}}
    AckRequest:
      type: object
      required: [alarms]
      properties:
        alarms: {$ref: '#/components/schemas/Words', description: Ids or keys}
        note: {type: [string, "null"]}
    SilenceRequest:
      type: object
      required: [for_ns]
      properties:
        alarms: {$ref: '#/components/schemas/Words', description: Ids or keys}
        checks: {$ref: '#/components/schemas/Words'}
        sites: {$ref: '#/components/schemas/Words'}
        devices: {type: [string, "null"], description: A hostlist}
        ports: {$ref: '#/components/schemas/Words'}
        all: {type: boolean, description: Needed if nothing else narrows it}
        from: {$ref: '#/components/schemas/Time'}
        for_ns: {type: integer}
        reason: {type: [string, "null"]}
    TestRequest:
      type: object
      properties:
        receivers: {$ref: '#/components/schemas/Words', description: "All, if empty"}
        severity: {$ref: '#/components/schemas/Severity'}
    Tested:
      type: object
      required: [receivers]
      properties: {receivers: {type: array, items: {type: object, required: [name, kind, error]}}}
