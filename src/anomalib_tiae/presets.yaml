# Settings are filled from: the defaults of the space, those of the space and level, the preset, the user's arguments.
tiae:
  defaults:
    features: {restorer: memory, epochs: 3, batch_size: 32}
    features_patch:
      backbone: &joined [resnet18.tv_in1k, vit_small_patch14_reg4_dinov2.lvd142m]
      side: 288
    features_image:
      backbone: &embedding [vit_small_patch14_reg4_dinov2.lvd142m]
      side: 256
      # Wrong pictures resemble each other, so the memory is small, drawn evenly, and strictly paced.
      memory_size: 32
      hardness: 0
      pacing_deviations: 0.5
    pixels: {restorer: unet, epochs: 8, batch_size: 16, learning_rate: 0.003, warm_up_share: 0.1, least_steps: 600}
    pixels_patch: {side: 96, pacing_deviations: 3}
    pixels_image: {side: 32, restorer: chooser, epochs: 3, batch_size: 64, least_steps: 1200, pacing_deviations: 1}
  presets:
    fast:
      backbone: [resnet18.tv_in1k]
      side: 256
    accurate:
      side: 384
      memory_size: 16384
    paper:
      backbone: []
      level: image
      restorer: unet
      as_published: true
      width: 64
      optimizer: sgd
      learning_rate: 0.1
      epochs: 200
      batch_size: 32
      least_steps: 0
      pacing: paper
      warm_up_share: 0.05

glo:
  defaults:
    features: {epochs: 6, batch_size: 4, learning_rate: 0.002, width: 256, warm_up_share: 0.2, least_steps: 200}
    features_patch: {backbone: *joined, side: 288, latent_size: 64, pacing_deviations: 3}
    features_image:
      backbone: *embedding
      side: 256
      batch_size: 32
      latent_size: 16
      learning_rate: 0.0005
      # The principal components of a collection describe its wrong pictures too.
      initialisation: normal
      warm_up_share: 0
      pacing_deviations: 0.5
    pixels: {epochs: 15, batch_size: 32, learning_rate: 0.002, latent_size: 12, warm_up_share: 0.2, least_steps: 600}
    pixels_patch: {side: 64, latent_size: 48, pacing_deviations: 3}
    pixels_image: {side: 32, pacing_deviations: 3}
  presets:
    fast: {backbone: [resnet18.tv_in1k], side: 256}
    accurate: {side: 384, epochs: 16}
    paper:
      backbone: []
      level: image
      contamination: 0
      latent_size: 512
      as_published: true
      width: 64
      optimizer: sgd
      learning_rate: 0.002
      epochs: 100
      batch_size: 64
      least_steps: 0
