//! A run of the model as text: the word `check`, the configuration, and then an action a line.

use std::fmt::{Display, Write};

use stateright::Model;

use super::{Config, Custom, InvalidConfig};

/// Far longer than any run that a search finds. A replay keeps the state after each line.
const MAX_LINES: usize = 10_000;

/// A line, with its number.
type Line<'a> = (usize, &'a str);
pub(super) type Steps<M> = Vec<(<M as Model>::State, Option<<M as Model>::Action>)>;

pub(super) fn write(config: &Config, actions: impl Iterator<Item = impl Display>) -> String {
    let mut text = "# Replay this with `leasehold race replay FILE`.\ncheck\n".to_owned();
    let time = humantime::format_duration;
    let settings = match &config.custom {
        None => vec![format!("config = {}", config.name)],
        Some(custom) => [
            Some(format!("clients = {}", custom.clients)),
            custom.faults.map(|faults| format!("faults = {faults}")),
            custom.renewals.map(|renewals| format!("renewals = {renewals}")),
            Some(format!(
                "priorities = {}",
                custom.priorities.iter().map(i32::to_string).collect::<Vec<_>>().join(",")
            )),
            Some(format!("preempt = {}", custom.preempt)),
            Some(format!("lease = {}", time(custom.lease))),
            custom.max_skew.map(|max_skew| format!("max-skew = {}", time(max_skew))),
            Some(format!("max-drift = {}%", custom.max_drift * 100.0)),
            Some(format!("skew = {}", time(custom.skew))),
            Some(format!("drift = {}%", custom.drift * 100.0)),
        ]
        .into_iter()
        .flatten()
        .collect(),
    };
    for line in
        settings.into_iter().chain([String::new()]).chain(actions.map(|action| action.to_string()))
    {
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

/// The configuration, and the numbered lines of the actions.
pub(super) fn parse(text: &str) -> Result<(Config, Vec<Line<'_>>), InvalidConfig> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut lines = lines
        .map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()))
        .filter(|(_, line)| !line.is_empty());
    if !lines.next().is_some_and(|(_, first)| first.eq_ignore_ascii_case("check")) {
        return Err(InvalidConfig(
            "a scenario of the model begins with the line `check`".to_owned(),
        ));
    }
    if lines.clone().count() > MAX_LINES {
        return Err(InvalidConfig(format!(
            "the most is {MAX_LINES} lines of settings and actions"
        )));
    }
    let (mut custom, mut named, mut actions) = (Custom::default(), None, Vec::new());
    for (number, line) in lines {
        let at_line = |problem: String| InvalidConfig(format!("line {number}: {problem}"));
        match line
            .to_ascii_lowercase()
            .split_once('=')
            .map(|(key, value)| (key.trim(), value.trim()))
        {
            Some(("config", name)) => {
                named = Some(Config::named(name).map_err(|error| at_line(error.0))?)
            }
            Some((key, value)) => set(&mut custom, key, value)
                .ok_or_else(|| at_line(format!("{line:?} is not a valid setting")))?,
            None => actions.push((number, line)),
        }
    }
    if named.is_some() && custom != Custom::default() {
        return Err(InvalidConfig("a named `config` takes no other settings".to_owned()));
    }
    Ok((named.map_or_else(|| Config::custom(&custom), Ok)?, actions))
}

fn set(custom: &mut Custom, key: &str, value: &str) -> Option<()> {
    let time = || humantime::parse_duration(value).ok();
    let fraction = || Some(value.strip_suffix('%')?.trim().parse::<f64>().ok()? / 100.0);
    match key {
        "clients" => custom.clients = value.parse().ok()?,
        "faults" => custom.faults = Some(value.parse().ok()?),
        "renewals" => custom.renewals = Some(value.parse().ok()?),
        "priorities" => {
            custom.priorities = value
                .split_terminator(',')
                .map(|it| it.trim().parse().ok())
                .collect::<Option<_>>()?
        }
        "preempt" => custom.preempt = value.parse().ok()?,
        "lease" => custom.lease = time()?,
        "max-skew" => custom.max_skew = Some(time()?),
        "max-drift" => custom.max_drift = fraction()?,
        "skew" => custom.skew = time()?,
        "drift" => custom.drift = fraction()?,
        _ => return None,
    }
    Some(())
}

/// Takes each line as the open action that reads the same, until a state breaks a property.
pub(super) fn follow<M: Model>(model: &M, lines: &[Line<'_>]) -> Result<Steps<M>, InvalidConfig>
where
    M::Action: Display + Copy,
{
    let mut state = model.init_states().swap_remove(0);
    let mut steps = Vec::new();
    let properties = model.properties();
    for (number, line) in lines {
        if properties.iter().any(|property| !(property.condition)(model, &state)) {
            break;
        }
        let mut open = Vec::new();
        model.actions(&state, &mut open);
        open.retain(|action| model.next_state(&state, *action).is_some());
        let wanted = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let action =
            open.iter().copied().find(|action| action.to_string().eq_ignore_ascii_case(&wanted));
        let Some(next) = action.and_then(|action| model.next_state(&state, action)) else {
            let open = open.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
            return Err(InvalidConfig(format!(
                "line {number}: {line:?} cannot happen here. What can: {open}"
            )));
        };
        steps.push((std::mem::replace(&mut state, next), action));
    }
    steps.push((state, None));
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use crate::check::{Config, Custom, Limits, replay};

    #[test]
    fn a_violation_is_reported_even_if_the_scenario_goes_on_past_it() {
        let config = Config::custom(&Custom { drift: 0.02, ..Custom::default() }).unwrap();
        let found = config.run(Limits::default(), &mut |_| {}).violation.unwrap();
        assert_eq!(replay(&(found.scenario + "a tick passes\n")), Ok(found.timeline));
    }

    #[test]
    fn a_setting_is_never_ignored() {
        let error = replay("check\nconfig = network\ndrift = 5%").unwrap_err();
        assert_eq!(error.to_string(), "a named `config` takes no other settings");
    }
}
