//! The gRPC calls, on a connection that is open already. Streams and pages are read to their end.

use std::time::Duration;

use anyhow::Result;
use weir_integration_tests::process::free_port;
use weir_integration_tests::times::Times;
use weir_integration_tests::weir::{Connection, Weir};
use weir_proto::v1::control_service_client::ControlServiceClient;
use weir_proto::v1::dashboard_service_client::DashboardServiceClient;
use weir_proto::v1::{self, scope::Extent};

use crate::interfaces::{jar_of, job};
use crate::report::Column;

const ROUNDS: usize = 300;
const FEW: usize = 20;
const CHANGES: usize = 5;
const PAUSE: Duration = Duration::from_millis(30);
/// The groups of jobs that the commands leave alone.
const GROUPS: [usize; 3] = [6, 7, 8];

type Control = ControlServiceClient<Connection>;

/// Times a call whose request is made anew from `$round`, with defaults for the fields not given.
macro_rules! time {
    ($column:ident, $rounds:expr, $client:ident.$method:ident, $request:ident $(, |$round:ident| { $($field:ident: $value:expr),* })?) => {
        let call = async |_round: usize| {
            $(let $round = _round;)?
            #[allow(unused_mut, reason = "some requests have no fields")]
            let mut request = v1::$request::default();
            $($(request.$field = $value;)*)?
            $client.$method(request).await.expect(stringify!($method));
        };
        let name = stringify!($request).trim_end_matches("Request");
        $column.push((format!("`{name}`"), Times::of($rounds, PAUSE, call).await));
    };
}

pub(crate) async fn time(weir: &Weir) -> Result<Column> {
    let mut column = Column::new();
    let mut control = Control::new(weir.connect().await);
    reads(&mut control, &mut column).await;
    changes(&mut control, &mut column).await?;

    let mut dashboard = DashboardServiceClient::new(weir.connect().await);
    let link = |to| v1::lay_out_graph_request::Link { from: to - 1, to };
    time!(column, FEW, dashboard.create_link, CreateLinkRequest);
    time!(column, FEW, dashboard.open_session, OpenSessionRequest);
    time!(column, FEW, dashboard.get_session, GetSessionRequest);
    time!(column, FEW, dashboard.get_regions, GetRegionsRequest, |_n| { job: "pairs-0".to_owned() });
    time!(column, FEW, dashboard.lay_out_graph, LayOutGraphRequest, |_n| { nodes: 5, node_width: 200, node_height: 80, links: (1..5).map(link).collect() });
    Ok(column)
}

async fn reads(control: &mut Control, column: &mut Column) {
    for (name, brief) in [
        ("`ListJobs`, all pages", false),
        ("`ListJobs`, all pages, brief", true),
    ] {
        let all_pages = async |_| {
            let mut next = Some(String::new());
            while let Some(page_token) = next {
                let page = control
                    .list_jobs(v1::ListJobsRequest { page_token, brief })
                    .await;
                next = Some(page.expect("a page").into_inner().next_page_token)
                    .filter(|it| !it.is_empty());
            }
        };
        column.push((name.to_owned(), Times::of(ROUNDS, PAUSE, all_pages).await));
    }
    time!(column, ROUNDS, control.get_job, GetJobRequest, |n| { job: job(0, n) });
    time!(column, ROUNDS, control.get_history, GetHistoryRequest, |n| { job: job(0, n) });
    time!(column, FEW, control.get_series, GetSeriesRequest, |n| { job: job(0, n) });
    time!(column, FEW, control.get_config, GetConfigRequest, |n| { job: job(0, n) });
    time!(column, FEW, control.list_incidents, ListIncidentsRequest);
    time!(column, FEW, control.list_clusters, ListClustersRequest);
    time!(column, FEW, control.list_workers, ListWorkersRequest);
    let past_events = async |_| {
        let events = control
            .watch_events(v1::WatchEventsRequest::default())
            .await;
        let mut events = events.expect("a stream").into_inner();
        while events.message().await.expect("an event").is_some() {}
    };
    column.push((
        "`WatchEvents`".to_owned(),
        Times::of(FEW, PAUSE, past_events).await,
    ));
}

async fn changes(control: &mut Control, column: &mut Column) -> Result<()> {
    let [first, second, third] = GROUPS.map(|group| move |round| job(group, round));
    let mut jar = String::new();
    let upload = async |round: usize| {
        let chunks = [v1::UploadJarRequest {
            chunk: jar_of(round),
        }];
        let uploaded = control.upload_jar(tokio_stream::iter(chunks)).await;
        jar = uploaded.expect("an upload").into_inner().sha256;
    };
    column.push((
        "`UploadJar`, 1 MiB".to_owned(),
        Times::of(CHANGES, PAUSE, upload).await,
    ));
    let spec = |name| {
        let flink = v1::FlinkJobSpec {
            cluster: Some("cluster-00".to_owned()),
            jar_sha256: jar.clone(),
            ..Default::default()
        };
        let runtime = Some(v1::job_spec::Runtime::Flink(flink));
        Some(v1::JobSpec {
            name,
            runtime,
            ..Default::default()
        })
    };
    let scope = |job| {
        Some(v1::Scope {
            extent: Some(Extent::Job(job)),
        })
    };
    let setting = || {
        [(
            "weir.autoscaler.lag-objective".to_owned(),
            "5 min".to_owned(),
        )]
        .into()
    };
    let open = v1::ListIncidentsRequest {
        open_only: true,
        ..Default::default()
    };
    let incidents = control.list_incidents(open).await?.into_inner().incidents;

    time!(column, CHANGES, control.submit_job, SubmitJobRequest, |n| { spec: spec(format!("submitted-{n}")) });
    time!(column, CHANGES, control.set_mode, SetModeRequest, |n| { job: first(n), mode: v1::Mode::Managed.into() });
    time!(column, CHANGES, control.set_config, SetConfigRequest, |n| { job: first(n), set: setting() });
    time!(column, CHANGES, control.pause, PauseRequest, |n| { scope: scope(first(n)) });
    time!(column, CHANGES, control.unpause, UnpauseRequest, |n| { scope: scope(first(n)) });
    time!(column, CHANGES, control.rescale_job, RescaleJobRequest, |n| { job: first(n), all: Some(13) });
    time!(column, CHANGES, control.restart_job, RestartJobRequest, |n| { job: first(n + CHANGES) });
    time!(column, CHANGES, control.adopt_job, AdoptJobRequest, |n| { job: second(n), spec: spec(second(n)) });
    time!(column, CHANGES, control.suspend_job, SuspendJobRequest, |n| { job: second(n) });
    time!(column, CHANGES, control.take_savepoint, TakeSavepointRequest, |n| { job: third(n) });
    time!(column, CHANGES, control.cancel_job, CancelJobRequest, |n| { job: third(n + CHANGES) });
    time!(column, 1, control.close_incident, CloseIncidentRequest, |n| { id: incidents[n].id.clone() });
    time!(column, CHANGES, control.add_cluster, AddClusterRequest, |n| { name: format!("added-{n}"), url: format!("http://127.0.0.1:{}", free_port()) });
    time!(column, CHANGES, control.remove_cluster, RemoveClusterRequest, |n| { name: format!("added-{n}") });
    time!(column, CHANGES, control.reload_config, ReloadConfigRequest);
    Ok(())
}
