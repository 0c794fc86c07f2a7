- id: quantize
  name: shrink images
  description: Replaces each PNG, WebP and GIF by a smaller file with the same values.
  entry: quantize --in-place --skip-if-larger --skip-unsupported
  language: python
  files: (?i)\.(png|apng|webp|gif)$
  require_serial: true # It uses every core itself.
