#!/usr/bin/env bash
# Install from a wheel and from git, each into a new environment, and run train, export and predict there.
# usage: benchmarks/install.sh [MODEL ARGUMENT ...]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python -m pip wheel --quiet --no-deps "$checkout"

for source in "$scratch"/*.whl "git+file://$checkout"; do
  python -m venv env
  env/bin/pip install --quiet "$source"
  env/bin/python -c "import pathlib, anomalib_tiae.data.synthetic as s; s.write_parts(pathlib.Path('parts'), 20, 1)"
  env/bin/anomalib train --model tiae "$@" --data anomalib_tiae.UnsortedFolder --data.root parts
  checkpoint=$(find results -name model.ckpt)
  env/bin/anomalib export --model tiae --ckpt_path "$checkpoint" --export_type openvino --export_root exported
  env/bin/anomalib predict --model tiae --ckpt_path "$checkpoint" --data parts --default_root_dir predicted
  test "$(find predicted -name '*.png' | wc -l)" = 21

  # The edge install that docs/deploying.md gives.
  python -m venv edge
  edge/bin/pip install --quiet openvino opencv-python-headless pillow jinja2
  edge/bin/pip install --quiet --no-deps "$source"
  edge/bin/anomalib-tiae inspect exported/weights/openvino/model.xml parts --out inspected || test $? = 1
  grep -q '^1,020_scratch.png' inspected/scores.csv
  echo "works: $source"
  rm -rf env edge parts results exported predicted inspected
done
