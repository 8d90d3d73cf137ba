//! Rewrites what a chart has rendered: first through the user's program, then with their patches.

mod error;
mod patch;
mod program;
mod rewrite;

pub use error::Error;
pub use patch::{Change, Patch, Target};
pub use program::Program;
use serde::Serialize;

use crate::render::Rendered;

/// Its serde form is hashed into releases' records, so that form never changes.
#[derive(Clone, Default, Serialize)]
pub struct PostRender {
    pub program: Option<Program>,
    pub patches: Vec<Patch>,
}

impl PostRender {
    pub fn is_empty(&self) -> bool {
        self.program.is_none() && self.patches.is_empty()
    }

    /// Rewrites the manifest and the hooks. `namespace` is that of an object which names none.
    /// Dropping the future ends the program.
    pub async fn apply(&self, mut rendered: Rendered, namespace: &str) -> Result<Rendered, Error> {
        if let Some(program) = &self.program {
            rendered.manifest = program.filter(&rendered.manifest).await?;
        }
        if !self.patches.is_empty() {
            (rendered.manifest, rendered.hooks) =
                rewrite::patched(&rendered.manifest, rendered.hooks, &self.patches, namespace)?;
        }
        Ok(rendered)
    }
}
