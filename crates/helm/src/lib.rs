//! Helm without Helm: charts, values, templates and release records, as Helm 4.1 has them.
//!
//! ```text
//! source     finds a chart and fetches it (I/O)
//! chart      a chart's files, read from a folder or an archive
//! values     values files; `set` is the `--set` grammar
//! resolve    chart + user values → enabled subcharts and final values
//! render     those → manifests, through `template`
//! postrender the user's program and patches, which rewrite those manifests
//! unread     the user's values that no template can read
//! record     what Helm stores in the cluster
//! ```

pub mod chart;
pub mod postrender;
pub mod record;
pub mod render;
pub mod resolve;
pub mod set;
pub mod snippets;
pub mod source;
pub mod template;
pub mod unread;
pub mod values;
pub mod version;
