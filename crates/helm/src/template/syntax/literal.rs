//! A constant in a template.

use std::sync::Arc;

use crate::template::value::Value;

pub enum Literal {
    Bool(bool),
    Int(i64),
    Float(f64),
    Complex(f64, f64),
    Str(Arc<[u8]>),
}

impl From<&Literal> for Value {
    fn from(literal: &Literal) -> Self {
        match *literal {
            Literal::Bool(flag) => Self::Bool(flag),
            Literal::Int(int) => Self::int(int),
            Literal::Float(float) => Self::Float(float),
            Literal::Complex(real, imaginary) => Self::Complex(real, imaginary),
            Literal::Str(ref text) => (**text).into(),
        }
    }
}
