//! What clusterctl knows about providers, as decisions on plain values. Nothing here does I/O.

pub mod checks;
pub mod components;
pub mod images;
pub mod inventory;
pub mod metadata;
pub mod name;
pub mod package;
pub mod problem;
pub mod usage;
pub mod variables;
pub mod version;
pub mod webhooks;

#[cfg(test)]
fn objects(text: &str) -> Vec<manifest::Object> {
    let documents = yaml::documents(text).unwrap().into_iter();
    documents.map(|document| document.value.into()).collect()
}
