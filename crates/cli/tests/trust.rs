//! The verdict, the audit, suggestions and the report, as a user meets them.

pub mod common;

use std::fs;

use common::{Desk, fixture};
use serde_json::Value;

/// Writes a table of `count` rows under a header.
fn table(desk: &Desk, name: &str, header: &str, count: usize, row: impl Fn(usize) -> String) {
    fs::write(desk.path(name), (0..count).fold(format!("{header}\n"), |text, item| text + &row(item) + "\n")).unwrap();
}

/// From −0.5 to 0.5, and evenly spread over items.
fn noise(item: usize, axis: usize) -> f64 {
    (item as f64 * [0.754_877_666, 0.569_840_291][axis]).fract() - 0.5
}

fn column(csv: &str, nth: usize) -> Vec<&str> {
    csv.lines().skip(1).map(|line| line.split(',').nth(nth).unwrap()).collect()
}

#[test]
fn the_classic_recipe_prints_both_scores_and_the_verdict() {
    let printed = Desk::new().succeed("train --config label_spreading_moons");
    for part in ["test accuracy: 96.50%", "from the labels alone: 74.00%", "The unlabeled data helped."] {
        assert!(printed.contains(part), "{printed}");
    }
}

#[test]
fn harm_on_held_out_labels_saves_the_labels_only_model_and_test_data_never_does() {
    let desk = Desk::new();
    // The clusters lie across the classes, and a wide kernel blurs all within one.
    let row = |item: usize, labeled: bool| {
        let class = usize::from(noise(item, 1) > 0.0);
        format!(
            "{},{},{}",
            40.0 * (item % 2) as f64 + noise(item, 0),
            8.0 * noise(item, 1),
            if labeled { class.to_string() } else { String::new() }
        )
    };
    table(&desk, "many.csv", "x,y,label", 400, |item| row(item, item < 60));
    table(&desk, "few.csv", "x,y,label", 400, |item| row(item, item < 12));
    table(&desk, "test.csv", "x,y,label", 300, |item| row(item + 400, true));
    let run = |out: &str, line: &str| {
        let blurred = "--method label-spreading --set data.scale=none --set method.gamma=0.001 --set method.alpha=0.99";
        desk.succeed(&format!("train {line} {blurred} --out {out}"));
        desk.json(&format!("{out}/summary.json"))
    };
    for (out, line, evidence, fell_back) in [
        ("a", "many.csv", "cross-validation", true),
        ("b", "many.csv --test test.csv", "test", true),
        ("c", "few.csv --val test.csv", "validation", true),
        ("d", "few.csv --test test.csv", "test", false),
        ("e", "many.csv --set verdict.fallback=false", "cross-validation", false),
    ] {
        let summary = run(out, line);
        assert_eq!([&summary["verdict"], &summary["evidence"]], ["hurt", evidence], "{line}");
        assert_eq!(summary["saved_labels_only"], fell_back, "{line}");
        let scores: Value =
            serde_json::from_str(&desk.succeed(&format!("halflit eval {out} test.csv --json"))).unwrap();
        assert_eq!(scores["accuracy"].as_f64() > Some(0.8), fell_back, "{line}");
    }
    assert_eq!(desk.text("a/labels.csv"), desk.text("b/labels.csv"));
    assert_eq!(run("f", "many.csv --set verdict.enabled=false")["verdict"], Value::Null);
}

#[test]
fn a_network_is_set_against_itself_and_says_when_it_accepts_nothing() {
    let desk = Desk::new();
    desk.succeed("train clean.csv --config fixmatch_moons --test clean-test.csv --out run");
    let summary = desk.json("run/summary.json");
    assert_eq!([&summary["verdict"], &summary["baseline"]], ["helped", "mlp-32"]);
    assert!((0.7..0.92).contains(&summary["labels_only_test_accuracy"].as_f64().unwrap()));

    let output = desk
        .command("train clean.csv --steps 100 --set method.threshold=1 --set optimizer.rate=0.001")
        .output()
        .unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("lower method.threshold"));
    assert!(String::from_utf8(output.stdout).unwrap().contains("No labels were held out"));
}

#[test]
fn the_audit_lists_each_fault_and_a_second_score_leaves_shared_items_out() {
    let desk = Desk::new();
    let row = |item: usize, class: usize| {
        format!("{},{},{}", 9.0 * (item % 2) as f64 + noise(item, 0), noise(item, 1), ["no", "yes"][class])
    };
    table(&desk, "train.csv", "x,y,label", 63, |item| match item {
        60 => row(4, 0),
        61 => row(5, 0),
        62 => row(62, 1),
        _ => row(item, item % 2),
    });
    table(&desk, "test.csv", "x,y,label", 20, |item| if item == 0 { row(8, 1) } else { row(item + 100, item % 2) });
    let found = desk.succeed("halflit audit train.csv --test test.csv");
    for line in [
        "test-item-in-training,1,9,no in training",
        "two-labels,62,6,no against yes",
        "contradicted-label,63,",
        "duplicate,61,5,",
    ] {
        assert!(found.contains(line), "{found}");
    }
    desk.succeed("train train.csv --test test.csv --out run");
    let summary = desk.json("run/summary.json");
    assert_eq!([&summary["test_accuracy"], &summary["test_accuracy_without_overlap"]], [0.95, 1.0]);
    assert_eq!(desk.text("run/audit.csv"), found);

    table(&desk, "leak.csv", "x,refund,label", 40, |item| {
        format!("{},{},{}", item / 2, ["paid", "none"][item % 2], item % 2)
    });
    assert_eq!(column(&desk.succeed("halflit audit leak.csv"), 1), ["refund"]);
    assert_eq!(desk.succeed("halflit audit clean.csv"), "finding,id,other,detail\n");

    desk.photos();
    fs::copy(desk.path("photos/train/dark/01.png"), desk.path("photos/test/dark/again.png")).unwrap();
    for encoder in ["auto", "none"] {
        let found = desk.succeed(&format!("halflit audit photos --encoder {encoder}"));
        assert!(found.contains("test-item-in-training,test/dark/again.png,train/dark/01.png"), "{found}");
    }
}

#[test]
fn suggestions_are_filled_in_and_read_back_from_before_any_label() {
    let desk = Desk::new();
    let place = |item: usize| {
        format!("{},{}", 9.0 * (item % 3) as f64 + noise(item, 0), 9.0 * (item % 3 % 2) as f64 + noise(item, 1))
    };
    table(&desk, "pile.csv", "id,x,y", 90, |item| format!("=r{item},{}", place(item)));
    let fill = |asked: &str, name: &str| {
        let ids = column(asked, 0);
        table(&desk, name, "id,label", ids.len(), |nth| {
            format!("{},c{}", ids[nth], ids[nth][3..].parse::<usize>().unwrap() % 3)
        });
    };
    desk.succeed("halflit suggest pile.csv -n 3 --out first.csv");
    desk.fail("train pile.csv --labels first.csv", 2, &["no labels yet"]);
    fill(&desk.text("first.csv"), "first.csv");
    desk.fail("halflit suggest pile.csv --out first.csv", 2, &["already exists"]);
    desk.succeed("train pile.csv --labels first.csv --out run");
    let labels = desk.text("run/labels.csv");
    let is_right = |(id, label): (&&str, &str)| label == format!("c{}", id[3..].parse::<usize>().unwrap() % 3);
    assert_eq!(column(&labels, 0).iter().zip(column(&labels, 1)).filter(|&pair| is_right(pair)).count(), 87);

    let asked = desk.succeed("halflit suggest run -n 5");
    assert!(asked.starts_with("id,label,guess,text\n'=r"), "{asked}");
    fill(&asked, "second.csv");
    desk.succeed("train pile.csv --labels first.csv --labels second.csv --out again");
    assert_eq!(desk.json("again/summary.json")["labels_used"], 8);

    fs::write(desk.path("wrong.csv"), "id,label\nr900,c0\n").unwrap();
    desk.fail("train pile.csv --labels wrong.csv", 2, &["line 2", "no item has the id \"r900\""]);
    fs::write(desk.path("unsure.csv"), "id,label\n=r0,?\n").unwrap();
    desk.fail("train pile.csv --labels unsure.csv", 2, &["may be a class or mean unlabeled"]);
    desk.fail("halflit suggest pile.csv --out first.xlsx", 2, &["would hold CSV"]);
    table(&desk, "checked.csv", "x,y,kind", 9, |item| format!("{},c{}", place(item), item % 3));
    assert!(desk.succeed("halflit eval run checked.csv").starts_with("accuracy: 100.00% of 9"));
    desk.photos();
    assert_eq!(column(&desk.succeed("halflit suggest photos/train/unlabeled -n 99"), 0).len(), 12);
}

#[test]
fn labels_by_row_number_are_refused_once_the_rows_have_moved() {
    let desk = Desk::new();
    let row = |item: usize| format!("{},{}", noise(item, 0), noise(item, 1));
    table(&desk, "pile.csv", "x,y", 40, row);
    table(&desk, "sorted.csv", "x,y", 40, |item| row(39 - item));
    let asked = desk.succeed("halflit suggest pile.csv -n 2");
    fs::write(desk.path("filled.csv"), asked.replacen(",,", ",a,", 1).replacen(",,", ",b,", 1)).unwrap();
    desk.succeed("train pile.csv --labels filled.csv");
    desk.fail("train sorted.csv --labels filled.csv", 2, &["reordered"]);
}

#[test]
fn a_pool_gets_no_credit_for_a_baseline_that_had_too_few_steps() {
    let desk = Desk::new();
    desk.succeed("train --config fixmatch_digits --steps 20 --out short");
    let summary = desk.json("short/summary.json");
    assert!(summary["labels_only_steps"] == 20 && summary["verdict"] != "helped", "{summary}");
    let printed = desk.succeed("train --config fixmatch_digits --set train.steps=60 --set verdict.plan=[[0,2]]");
    assert!(printed.contains("It is unclear") && printed.contains("only 2 steps"), "{printed}");
}

#[test]
fn a_stated_precision_is_kept_by_leaving_answers_blank() {
    let desk = Desk::new();
    let row = |item: usize| format!("{},{}", noise(item, 0), usize::from(noise(item, 0) + 0.8 * noise(item, 1) > 0.0));
    table(&desk, "train.csv", "x,label", 600, row);
    table(&desk, "test.csv", "x,label", 600, |item| row(item + 600));
    desk.succeed("train train.csv --out run");
    let scores = |flags: &str| {
        let scores: Value =
            serde_json::from_str(&desk.succeed(&format!("halflit eval run test.csv --json{flags}"))).unwrap();
        ["accuracy", "answered"].map(|key| scores[key].as_f64().unwrap())
    };
    let ([plain, all], [right, answered]) = (scores(""), scores(" --min-precision 0.95"));
    assert!(plain < 0.85 && all == 1.0 && answered > 0.3 && right / answered >= 0.95, "{plain}; {right} of {answered}");
    desk.fail("train clean.csv --steps 5 --min-precision 0.9", 2, &["held-out labels", "--val"]);
}

#[test]
fn a_rare_class_is_found_and_a_foreign_one_is_flagged() {
    let desk = Desk::new();
    let row = |item: usize| {
        format!(
            "{},{},{}",
            noise(item, 0) + 0.6 * f64::from(item.is_multiple_of(12)),
            noise(item, 1),
            item.is_multiple_of(12)
        )
    };
    table(&desk, "train.csv", "x,y,label", 600, |item| {
        if item < 300 { row(item) } else { row(item).replace("true", "").replace("false", "") }
    });
    table(&desk, "test.csv", "x,y,label", 1200, |item| row(item + 600));
    for method in ["graph-teacher", "fixmatch"] {
        let [auto, off] = ["default", "false"].map(|balance| {
            let keys =
                format!("--set train.balance={balance} --set verdict.enabled=false --method {method} --steps 300");
            desk.succeed(&format!("train train.csv --test test.csv {keys} --out {method}-{balance}"));
            desk.json(&format!("{method}-{balance}/summary.json"))["test_classes"][1]["recall"].as_f64().unwrap()
        });
        assert!(auto > off + 0.05, "{method}: {auto} and {off}");
    }

    let place = |item: usize| {
        format!("{},{}", [0.0, 9.0, 9.0][item % 3] + noise(item, 0), [0.0, 0.0, 3.0][item % 3] + noise(item, 1))
    };
    table(&desk, "open.csv", "x,y,label", 300, |item| {
        format!("{},{}", place(item), if item < 30 { ["a", "b", ""][item % 3] } else { "" })
    });
    for method in ["graph-teacher", "label-spreading", "fixmatch"] {
        desk.succeed(&format!("train open.csv --set data.foreign=true --method {method} --steps 300 --out {method}"));
        let answers = desk.succeed(&format!("halflit predict {method} open.csv"));
        let flagged = column(&answers, 3).into_iter().map(|share| share.parse::<f64>().unwrap() > 0.5);
        assert!(flagged.enumerate().all(|(item, flagged)| flagged == (item % 3 == 2)), "{method}");
        assert_eq!(desk.text(&format!("{method}/labels.csv")).lines().count(), 281);
    }
}

#[test]
fn reports_show_users_text_as_text() {
    let desk = Desk::new();
    let tickets = fs::read_to_string(fixture("stored/v1/encoder/tickets.csv")).unwrap().replace("card", "<b>card");
    fs::write(desk.path("<i>.csv"), tickets).unwrap();
    desk.succeed("train <i>.csv --out <u>");
    desk.succeed("train --config fixmatch_digits --steps 20 --out digits");
    assert_eq!(desk.succeed("halflit report <u> digits"), "comparison.html\n");
    let [run, both] = ["<u>/report.html", "comparison.html"].map(|name| desk.text(name));
    assert!(run.contains("&lt;b&gt;card") && both.contains("&lt;u&gt;") && both.contains("&lt;i&gt;.csv"));
    assert!([run, both].iter().all(|page| ["<b>card", "<i>.csv", "<u>"].iter().all(|raw| !page.contains(raw))));
    assert!(desk.text("digits/report.html").contains("strong view"));
    desk.fail("halflit report digits nowhere", 2, &["nowhere holds no finished run"]);
}

#[test]
fn a_graph_takes_the_users_edges_and_self_training_records_its_rounds() {
    let desk = Desk::new();
    fs::write(desk.path("nodes.csv"), "id,x,label\na,0,left\nb,9,\nc,1,\nd,8,right\ne,5,\n").unwrap();
    fs::write(desk.path("edges.csv"), "from,to\na,b\nc,d\n").unwrap();
    desk.succeed("train nodes.csv --method harmonic --set method.edges=edges.csv --out graph");
    assert_eq!(column(&desk.text("graph/labels.csv"), 1), ["left", "right", ""]);
    desk.succeed("train nodes.csv --method self-training --set method.k_best=1 --set method.rounds=1 --out rounds");
    assert_eq!(desk.text("rounds/rounds.csv"), "id,round\nb,1\nc,\ne,\n");
}
