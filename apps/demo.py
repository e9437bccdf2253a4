"""`recurra demo`: trains every app on the bundled samples, and tries each export on what it has not seen."""

from pathlib import Path

from recurra.apps import classify, forecast, samples, tag, translate


def run_demo(out: Path) -> None:
    classifier = classify.train(samples.path("classify.tsv"), out=out / "classify")
    _heading("classify", classifier.path)
    for text in samples.UNSEEN["classify"]:
        answer = classifier.predict(text)
        print(f"  {text}  ->  {answer['label']} ({answer['score']:.2f})")

    tagger = tag.train(samples.path("tag.txt"), out=out / "tag", epochs=12)
    _heading("tag", tagger.path)
    for answer in tagger.predict(samples.UNSEEN["tag"]):
        print("  " + " ".join(map("{}/{}".format, answer["tokens"], answer["tags"], strict=False)))

    translator = translate.train(samples.path("translate.tsv"), out=out / "translate", epochs=15)
    _heading("translate", translator.path)
    for text in samples.UNSEEN["translate"]:
        print(f"  {text}  ->  {translator.predict(text)['translation']}")

    series = samples.path("forecast.csv")
    forecaster = forecast.train(series, target="power", horizon=6, out=out / "forecast")
    _heading("forecast", forecaster.path)
    print(forecaster.predict(series).to_string(index=False, float_format="%.0f"))

    print(f"\nTry them in a browser: recurra serve {out}")


def _heading(app: str, path: Path) -> None:
    print(f"\n{app}, exported to {path}")
