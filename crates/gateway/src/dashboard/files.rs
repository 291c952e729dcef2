//! The front end, which is part of the binary.

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, File, include_dir};

static WEB: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/web");
const CHART_JS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/chart.js"));

const TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

pub(super) async fn serve(uri: Uri) -> Response {
    let path = match uri.path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    let contents = match path {
        "vendor/chart.js" => Some(CHART_JS),
        path => WEB.get_file(path).map(File::contents),
    };
    let kind = TYPES.iter().find(|(ending, _)| path.ends_with(ending));
    match contents.zip(kind) {
        Some((contents, &(_, kind))) => ([(header::CONTENT_TYPE, kind)], contents).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
