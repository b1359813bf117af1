<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.trainyard.Trainyard</id>
  <name>Trainyard</name>
  <summary>Fine-tune language, speech and image models</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Trainyard is a workbench for training models on a workstation. Edit a recipe, see whether it will fit, start it on
      one GPU or many, and watch it live. Pause, save, branch from an earlier epoch, and export a model that
      transformers, peft or llama.cpp loads.
    </p>
  </description>
  <launchable type="desktop-id">org.trainyard.Trainyard.desktop</launchable>
  <provides>
    <binary>trainyard</binary>
    <binary>trainyard-gui</binary>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
