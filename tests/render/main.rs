//! Our rendering against the real `helm template`.

mod cases;
mod compare;
mod corpus;
mod fuzz;
mod helm;
mod probe;
