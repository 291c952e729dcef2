//! `weir dashboard`.

use weir_proto::v1;
use weir_proto::v1::dashboard_service_client::DashboardServiceClient;

use super::{Api, json};
use crate::output::{self, Format};

pub(crate) async fn run(api: &mut Api) -> anyhow::Result<()> {
    let request = v1::CreateLinkRequest {};
    let mut dashboard = DashboardServiceClient::new(api.channel.clone());
    let link = dashboard.create_link(request).await?.into_inner();
    match api.format {
        Format::Json => json::print(&link),
        Format::Table => output::line(link.url),
    }
}
