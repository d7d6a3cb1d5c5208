//! The console's files, which are built into the binary. The page gets all else from the API.

use axum::http::header;
use axum::routing::{MethodRouter, get};

/// Users' text is only ever set as text. Should that fail somewhere, it can still run nothing and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($kind:literal: $($name:literal),*) => { [$((concat!("/console/", $name), $kind, include_str!($name))),*] };
}

pub(super) fn routes() -> impl Iterator<Item = (&'static str, MethodRouter)> {
    let page = [("/", "text/html; charset=utf-8", include_str!("index.html"))];
    let scripts = files!("text/javascript; charset=utf-8":
        "api.js", "chart.js", "cluster.js", "dom.js", "format.js", "groups.js", "log.js", "main.js", "overview.js",
        "records.js", "topics.js");
    let others =
        [files!("text/css; charset=utf-8": "style.css"), files!("image/svg+xml": "icon.svg")].concat();
    page.into_iter().chain(scripts).chain(others).map(|(path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        (path, get(async move || (headers, text)))
    })
}
