//! Timelines in a terminal and in a browser.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use leasehold_model::races;
use leasehold_model::timeline::{LaneKind, Step, Timeline};

const NASTY: &str = "</text></title><script>document.title='run'</script>\"&\x1b[2J\n\u{202e}日本";

fn two_holders(text: &str) -> Timeline {
    let mut timeline = Timeline::new(text);
    let [a, b] = ["A", "B"].map(|name| timeline.lane(name, LaneKind::Client));
    let store = timeline.lane(text, LaneKind::Store);
    let (start, later) = (Duration::ZERO, Duration::from_millis(1500));
    let sent = timeline.push(Step::new(start, a, "asks").to(store));
    timeline.push(Step::new(start, store, "agrees").lost_to(a).holding(text));
    timeline.arrive(sent);
    timeline.push(Step::new(start, a, "enters"));
    timeline.begin_lease(a, text);
    timeline.push(Step::everyone(later, "time passes"));
    timeline.push(Step::new(later, b, text).fault());
    timeline.begin_lease(b, "");
    timeline.conclude("Exclusion", text);
    timeline
}

#[test]
fn the_table_has_a_column_for_each_lane_and_marks_the_overlap() {
    let expected = "\
x

#  time │ A              │ B              │ x
────────┼────────────────┼────────────────┼───────────────
1    0s │ asks → x       │                │
2       │                │                │ agrees → A
        │                │                │ (lost)
        │                │                │ = x
3       ┃ enters [x]     │                │
4  1.5s ┃ time passes ┄┄ │ ┄┄┄┄┄┄┄┄┄┄┄┄┄┄ │ ┄┄┄┄┄┄┄┄┄┄┄┄┄┄
5       █                █ ! x            │

┃ holds the lock   █ holds it beside another   = new
contents   ! fault
Exclusion is violated: x
";
    assert_eq!(two_holders("x").to_text(60), expected);
}

#[test]
fn text_keeps_to_its_width_and_cannot_steer_the_terminal() {
    let mut timelines = vec![two_holders(NASTY), Timeline::default()];
    timelines.extend(races::named("cleanup-deletes-successor").unwrap().cases[0].find().timeline);
    for timeline in &timelines {
        for width in [0, 40, 61, 80, 200] {
            for line in timeline.to_text(width).lines() {
                assert!(textwrap::core::display_width(line) <= width.max(40), "{line}");
                assert!(!line.contains(|c: char| c.is_control() || c == '\u{202e}'), "{line:?}");
            }
        }
    }
}

#[test]
fn only_conflicting_leases_on_one_lock_overlap() {
    let overlaps = |change: fn(&mut Timeline)| {
        let mut timeline = two_holders("x");
        change(&mut timeline);
        assert_eq!(timeline.to_svg().contains("class=\"overlap\""), timeline.overlaps(0, 4));
        timeline.overlaps(0, 4)
    };
    assert!(overlaps(|it| it.leases[0].shared = true));
    assert!(!overlaps(|it| it.leases.iter_mut().for_each(|bar| bar.shared = true)));
    assert!(!overlaps(|it| it.leases[0].lock = "other".into()));
    assert!(!overlaps(|it| it.end_leases(0)));
}

#[test]
fn lanes_and_steps_that_do_not_exist_are_no_reason_to_panic() {
    let mut timeline = two_holders("x");
    timeline.push(Step::new(Duration::MAX, 9, "nowhere").to(8));
    timeline.push(Step::new(Duration::MAX, 0, "").to(8));
    timeline.begin_lease(7, "").from = 99;
    timeline.arrive(99);
    for drawn in [timeline.to_text(40), timeline.to_svg(), timeline.to_html()] {
        assert!(drawn.contains("nowhere"));
    }
}

#[test]
fn markup_in_text_stays_text() {
    let timeline = two_holders(NASTY);
    for drawn in [timeline.to_svg(), timeline.to_html_with(&[(NASTY, NASTY)])] {
        assert!(!drawn.contains("<script") && !drawn.contains('\x1b'));
    }
}

/// Loads a page and an image in frames, and writes down what the browser made of each.
const INSPECTOR: &str = r#"<!doctype html><pre></pre><script>
onload = () => document.querySelector('pre').textContent = [0, 1, 2].map(index => {
  const page = frames[index].document, all = it => [...page.querySelectorAll(it)];
  const box = it => it.getBoundingClientRect();
  const spills = all('.step .words').filter(it => {
    const words = box(it), card = box(it.parentNode.querySelector('.card'));
    return !words.width || words.left < card.left || words.right > card.right || words.bottom > card.bottom;
  });
  const drawn = it => all(it).filter(it => box(it).width > 0).length;
  return `lanes ${drawn('.lane')} steps ${drawn('.step')} overlaps ${drawn('.overlap')} ` +
    `spills ${spills.length} foreign ${all('script, parsererror').length}`;
}).join('; ');
</script><iframe src="race.html"></iframe><iframe src="race.svg"></iframe><iframe src="nasty.svg"></iframe>"#;

#[test]
#[ignore = "needs Chromium on PATH, or named by CHROMIUM; run with --ignored"]
fn chromium_draws_every_step_inside_its_card() {
    let race = races::named("release-deletes-successor").unwrap().cases[0].find().timeline.unwrap();
    let dir = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
    write("race.html", &race.to_html());
    write("race.svg", &race.to_svg());
    write("nasty.svg", &two_holders(NASTY).to_svg());
    write("index.html", INSPECTOR);

    let mut chromium = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium.args(["--allow-file-access-from-files", "--dump-dom"]);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&dir.path().metadata().unwrap()) == 0 {
        // Chromium refuses to start as root without this.
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
    let output = chromium.arg(dir.path().join("index.html")).output().expect("no Chromium");

    let page = String::from_utf8_lossy(&output.stdout);
    let race = format!("lanes 4 steps {} overlaps 2 spills 0 foreign 0", race.steps.len());
    let expected =
        format!("<pre>{race}; {race}; lanes 3 steps 5 overlaps 2 spills 0 foreign 0</pre>");
    assert!(page.contains(&expected), "{page}\n{}", String::from_utf8_lossy(&output.stderr));
}
