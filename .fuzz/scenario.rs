//! Any text is an error or a scenario, of the model or of the simulator.

#![no_main]

use leasehold_sim::Scenario;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = leasehold_model::check::replay(text);
    if let Ok(scenario) = text.parse::<Scenario>() {
        let _ = scenario.to_string().parse::<Scenario>();
    }
});
