//! Our rendering against the real `helm template`.

mod cases;
mod chance;
mod charts;
mod compare;
mod corpus;
mod errors;
mod fuzz;
mod helm;
mod limits;
mod probe;
