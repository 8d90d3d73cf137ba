pub mod record;
pub mod render;
pub mod template;
