//! Evaluates pipelines: fields, variables and calls, with Go's checks on arguments.

use super::{
    budget,
    engine::{Engine, Frame, Running},
    error::Fault,
    functions::{self, Args, Body, Function, Param},
    syntax::{Operand, Pipeline, Source, Span, Term},
    value::{Access, Value},
};

/// The arguments written after a function or method, and the one piped into it.
struct Call<'t> {
    written: &'t [Operand],
    piped: Option<Value>,
    span: Span,
}

impl Call<'_> {
    fn bare(span: Span) -> Self {
        Self {
            written: &[],
            piped: None,
            span,
        }
    }

    fn count(&self) -> usize {
        self.written.len() + usize::from(self.piped.is_some())
    }
}

impl Engine<'_> {
    pub(super) fn pipeline(
        &mut self,
        frame: &mut Frame,
        pipeline: &Pipeline,
        dot: &Value,
    ) -> Running<Value> {
        let mut piped = None;
        for command in &pipeline.commands {
            let call = Call {
                written: &command.arguments,
                piped,
                span: command.span,
            };
            piped = Some(match self.operand(frame, &command.head, call, dot)? {
                Value::Nil => Value::Absent,
                value => value,
            });
        }
        let value = piped.unwrap_or(Value::Absent);
        for name in &pipeline.variables {
            if pipeline.assigns {
                frame.variable(*name, pipeline.span)?.clone_from(&value);
            } else {
                frame.variables.push((*name, value.clone()));
            }
        }
        Ok(value)
    }

    /// The call's arguments go to the last field, or to the term if there is no field.
    fn operand(
        &mut self,
        frame: &mut Frame,
        operand: &Operand,
        call: Call,
        dot: &Value,
    ) -> Running<Value> {
        let Some((last, path)) = operand.fields.split_last() else {
            return self.term(frame, operand, call, dot);
        };
        let mut value = self.term(frame, operand, Call::bare(operand.span), dot)?;
        for name in path {
            value = self.field(frame, operand, *name, value, Call::bare(operand.span), dot)?;
        }
        self.field(frame, operand, *last, value, call, dot)
    }

    fn term(
        &mut self,
        frame: &mut Frame,
        operand: &Operand,
        call: Call,
        dot: &Value,
    ) -> Running<Value> {
        let (source, span) = (frame.source, operand.span);
        match &operand.term {
            Term::Function(function) => {
                let end = (operand.fields.first()).map_or(span.end, |field| field.start - 1);
                let name = Span { end, ..span };
                self.call(frame, function, name, None, call, dot)
            }
            _ if call.count() > 0 => Err(source.blame(call.span, not_a_function(source, span))),
            Term::Dot => Ok(dot.clone()),
            Term::Nil => Err(source.blame(span, "`nil` can only be an argument")),
            Term::Constant(literal) => Ok(literal.into()),
            Term::Number(number) => (number.natural.as_ref().map(Value::from))
                .ok_or_else(|| source.blame(span, "the number is too large for an int")),
            Term::Variable(name) => frame.variable(*name, span).map(|value| value.clone()),
            Term::Group(inner) => self.deeper(source, span, |e| e.pipeline(frame, inner, dot)),
        }
    }

    fn field(
        &mut self,
        frame: &mut Frame,
        operand: &Operand,
        name: Span,
        receiver: Value,
        call: Call,
        dot: &Value,
    ) -> Running<Value> {
        let source = frame.source;
        let key = source.slice(name);
        if let Some(method) = functions::method(&receiver, key) {
            return self.call(frame, method, name, Some(receiver), call, dot);
        }
        let found = match &receiver {
            Value::Absent => return Ok(Value::Absent),
            Value::Map(map) => Some(map.get_or_zero(key)),
            Value::Struct(fields, access) => (fields.public_fields())
                .find(|(field, _)| field.as_bytes() == key)
                .map(|(_, value)| match (value, access) {
                    (Value::Struct(inner, _), Access::Pointer) => {
                        Value::Struct(inner.clone(), Access::Field)
                    }
                    _ => value.clone(),
                }),
            _ => None,
        };
        match found {
            Some(value) if call.count() == 0 => Ok(value),
            Some(_) => Err(source.blame(call.span, not_a_function(source, operand.span))),
            None => Err(source.blame(operand.span, no_field(source, operand, name, &receiver))),
        }
    }

    fn call(
        &mut self,
        frame: &mut Frame,
        function: &Function,
        name: Span,
        receiver: Option<Value>,
        call: Call,
        dot: &Value,
    ) -> Running<Value> {
        let (source, span) = (frame.source, call.span);
        let blame = |fault: Fault| source.blame(span, named(source, name, fault));
        function.check_count(call.count()).map_err(blame)?;
        if let Body::FirstThatIs(truth) = function.body {
            return self.first_that_is(truth, frame, call, dot);
        }
        let mut values = Vec::with_capacity(call.count() + 1);
        values.extend(receiver);
        for (position, operand) in call.written.iter().enumerate() {
            let param = function.param(position);
            let value = self.argument(frame, operand, param, dot)?;
            values.push(param.accept(value, position).map_err(blame)?);
        }
        if let Some(value) = call.piped {
            let position = call.written.len();
            let param = function.param(position);
            values.push(param.accept(value, position).map_err(blame)?);
        }
        self.deeper(source, span, |engine| {
            let args = Args(&values);
            let result = match function.body {
                Body::Pure(body) => body(args),
                Body::Hosted(body) => body(&mut engine.host, args),
                Body::Include => engine.include(args.bytes(0), args.get(1).clone()),
                Body::Tpl => engine.tpl(&args.shared(0), args.get(1).clone()),
                Body::FirstThatIs(_) => Ok(Value::Nil),
            };
            result.and_then(within_limits).map_err(blame)
        })
    }

    /// `and` and `or`, which evaluate no more arguments than they need.
    fn first_that_is(
        &mut self,
        truth: bool,
        frame: &mut Frame,
        call: Call,
        dot: &Value,
    ) -> Running<Value> {
        let mut value = Value::Absent;
        for operand in call.written {
            value = self.argument(frame, operand, Param::Any, dot)?;
            if value.is_true() == truth {
                return Ok(value);
            }
        }
        Ok(call.piped.unwrap_or(value))
    }

    fn argument(
        &mut self,
        frame: &mut Frame,
        operand: &Operand,
        param: Param,
        dot: &Value,
    ) -> Running<Value> {
        match &operand.term {
            Term::Nil => return Ok(Value::Absent),
            Term::Number(number) => {
                if let Some(value) = param.literal(number) {
                    return Ok(value);
                }
            }
            _ => {}
        }
        self.operand(frame, operand, Call::bare(operand.span), dot)
    }
}

fn within_limits(value: Value) -> Result<Value, Fault> {
    match &value {
        Value::Str(text) => budget::text(text.len())?,
        Value::List(list) => budget::items(list.items().len())?,
        _ => {}
    }
    budget::room_for(0)?;
    Ok(value)
}

/// Puts the function's name before its complaint.
fn named(source: &Source, name: Span, fault: Fault) -> Fault {
    match fault {
        Fault::Invalid(message) | Fault::Unsupported(message) => {
            format!("{}: {message}", source.excerpt(name)).into()
        }
        Fault::Limit(limit) => format!("{}: {limit}", source.excerpt(name)).into(),
        Fault::Refused(_) | Fault::Nested(_) => fault,
    }
}

fn not_a_function(source: &Source, span: Span) -> String {
    let written = source.excerpt(span);
    format!("{written} is not a function, but is given arguments")
}

fn no_field(source: &Source, operand: &Operand, name: Span, receiver: &Value) -> String {
    let (start, end) = (operand.span.start, name.start - 1);
    let mut owner = source.excerpt(Span { start, end });
    if owner.is_empty() {
        owner.push_str("the dot");
    }
    let field = source.excerpt(name);
    match receiver {
        Value::Nil => format!("{owner} is null or missing, so it has no field {field}"),
        Value::Time(_) => format!("the method {field} of time.Time is not supported"),
        _ => format!(
            "{owner} is of type {}, which has no field {field}",
            receiver.type_name()
        ),
    }
}
