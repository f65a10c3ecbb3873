source: digit_scenes
instances: true
