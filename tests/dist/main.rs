//! What is promised across releases: archives that install, and state that later builds accept.

mod archive;
mod states;
