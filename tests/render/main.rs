//! Our rendering against the real `helm template`.

mod cases;
mod chance;
mod charts;
mod compare;
mod corpus;
mod errors;
mod fuzz;
mod job;
mod limits;
mod probe;
mod unread;
