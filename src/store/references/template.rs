//! The part of Jinja that references use: `{{…}}` around names, calls of other templates, integer arithmetic, `~`,
//! and numbers padded by `'%03d' % i` or `'{:03d}'.format(i)`. Its time and its output are bounded.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;

use crate::json::excerpt;

const MAX_TEXT: usize = 16 << 10;
/// Terms evaluated for one template, with those that it calls. This also bounds the recursion.
const MAX_TERMS: u32 = 128;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Integer(i64),
    Text(String),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Default, Deserialize)]
pub struct Templates(HashMap<String, String>);

type Variables<'a> = &'a [(&'a str, Scalar)];

impl Templates {
    pub fn render(&self, template: &str, variables: Variables<'_>) -> Result<String, String> {
        self.expand(template, variables, &Cell::new(MAX_TERMS)).ok_or_else(|| {
            let template = excerpt(&crate::store::location_text::redact(template));
            format!("the template '{template}' names nothing that is defined, or is not supported; write the URLs out")
        })
    }

    fn expand(&self, template: &str, variables: Variables<'_>, terms: &Cell<u32>) -> Option<String> {
        let (mut template, mut out) = (template, String::new());
        while let Some((before, rest)) = template.split_once("{{") {
            // A dash that touches the braces is no sign: it takes away the space before them.
            let (before, rest) = rest.strip_prefix('-').map_or((before, rest), |rest| (before.trim_end(), rest));
            let mut expression = Expression { rest, variables, templates: self, terms };
            out += before;
            out += &expression.binary(0)?.to_string();
            template = expression.rest.trim_start().strip_prefix("}}").filter(|_| out.len() <= MAX_TEXT)?;
        }
        Some(out + template)
    }
}

struct Expression<'a> {
    rest: &'a str,
    variables: Variables<'a>,
    templates: &'a Templates,
    terms: &'a Cell<u32>,
}

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["+", "-"], &["~"], &["*", "//", "%"]];

impl<'a> Expression<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let (word, rest) = (self.rest.trim_start(), |c: char| !c.is_alphanumeric() && c != '_');
        let (word, rest) = word.split_at(word.find(rest).unwrap_or(word.len()));
        self.rest = rest;
        word
    }

    fn binary(&mut self, level: usize) -> Option<Scalar> {
        let Some(operators) = OPERATORS.get(level) else { return self.term() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = apply(left, operator, self.binary(level + 1)?)?;
        }
        Some(left)
    }

    fn parenthesised(&mut self) -> Option<Scalar> {
        self.binary(0).filter(|_| self.eat(")"))
    }

    fn term(&mut self) -> Option<Scalar> {
        self.terms.set(self.terms.get().checked_sub(1)?);
        if self.eat("(") {
            return self.parenthesised();
        }
        if self.eat("-") {
            return apply(Scalar::Integer(0), "-", self.term()?);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let text;
            (text, self.rest) = self.rest.split_once(quote)?;
            if !self.eat(".format(") {
                return Some(Scalar::Text(text.to_owned()));
            }
            let (before, rest) = text.split_once('{')?;
            let (format, after) = rest.split_once('}')?;
            return padded(before, format.trim_start_matches(':').trim_end_matches('d'), &self.parenthesised()?, after);
        }
        let word = self.word();
        if self.eat("(") {
            return self.call(word);
        }
        let variable = || self.variables.iter().find(|(name, _)| *name == word).map(|(_, value)| value.clone());
        let template = || self.templates.0.get(word).filter(|text| text.len() <= MAX_TEXT).cloned().map(Scalar::Text);
        word.parse().ok().map(Scalar::Integer).or_else(variable).or_else(template)
    }

    fn call(&mut self, name: &str) -> Option<Scalar> {
        let mut arguments = Vec::new();
        while !self.eat(")") {
            let name = self.word();
            self.eat("=").then_some(())?;
            arguments.push((name, self.binary(0)?));
            self.eat(",");
        }
        self.templates.expand(self.templates.0.get(name)?, &arguments, self.terms).map(Scalar::Text)
    }
}

fn apply(left: Scalar, operator: &str, right: Scalar) -> Option<Scalar> {
    use Scalar::{Integer, Text};
    match (&left, operator, &right) {
        (_, "~", _) | (Text(_), "+", Text(_)) => {
            Some(format!("{left}{right}")).filter(|t| t.len() <= MAX_TEXT).map(Text)
        }
        (Text(format), "%", _) => {
            let (before, rest) = format.split_once('%')?;
            let (width, after) = rest.split_once(['d', 'i', 's'])?;
            padded(before, width, &right, after)
        }
        (&Integer(a), _, &Integer(b)) => {
            // Python rounds quotients down.
            let quotient = || Some(a.checked_div(b)? - i64::from(a.checked_rem(b)? != 0 && (a < 0) != (b < 0)));
            match operator {
                "+" => a.checked_add(b),
                "-" => a.checked_sub(b),
                "*" => a.checked_mul(b),
                "//" => quotient(),
                _ => a.checked_sub(quotient()?.checked_mul(b)?),
            }
            .map(Integer)
        }
        _ => None,
    }
}

/// `width` is empty, or digits that start with 0.
fn padded(before: &str, width: &str, value: &Scalar, after: &str) -> Option<Scalar> {
    let width = if width.is_empty() { 0 } else { usize::from(width.strip_prefix('0')?.parse::<u8>().ok()?) };
    Some(Scalar::Text(format!("{before}{value:0width$}{after}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_give_what_jinja_gives_and_loops_end() {
        let templates: Templates =
            serde_json::from_str(r#"{"u": "a/b", "f": "{{c}}!", "r": "{{r()}}{{r()}}"}"#).unwrap();
        let render = |text: &str| templates.render(text, &[("i", Scalar::Integer(7))]);
        let cases = [
            ("http://{{u}}_{{ i }}", "http://a/b_7"),
            ("{{(i + 1) * 1000 - 2 * 3}}", "7994"),
            ("{{ -i // 2}} {{ -i % 2}} {{u ~ i}}", "-4 1 a/b7"),
            ("a {{-i // 2}}", "a3"),
            ("{{f(c='text')}}{{ f(c=i+1) }}", "text!8!"),
            ("{{'n%03d.nc' % i}} {{'{:02d}'.format(i)}}", "n007.nc 07"),
        ];
        for (template, expected) in cases {
            assert_eq!(render(template).as_deref(), Ok(expected));
        }
        let deep = format!("{{{{{}", "(".repeat(10_000));
        assert!(["{{r()}}", "{{x}}", "{{1 // 0}}", "{{i|upper}}", &deep].iter().all(|text| render(text).is_err()));
        crate::testing::fuzz_text(&cases.map(|case| case.0), |text| render(text).is_ok());
    }
}
