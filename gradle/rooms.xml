<?xml version="1.0"?>
<!DOCTYPE import-control PUBLIC "-//Checkstyle//DTD ImportControl Configuration 1.4//EN"
    "https://checkstyle.org/dtds/import_control_1_4.dtd">
<!-- Imports run one way: a room may use only those before it. The classes of each `internal` itself come last. -->
<import-control pkg="dev.corten" strategyOnMismatch="allowed">
  <subpackage name="internal.bridge">
    <allow pkg="dev.corten.internal.(bridge)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>
  <subpackage name="internal.lifetimes">
    <allow pkg="dev.corten.internal.(bridge|lifetimes)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>
  <subpackage name="internal.arrays">
    <allow pkg="dev.corten.internal.(bridge|lifetimes|arrays)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>
  <subpackage name="internal.files">
    <allow pkg="dev.corten.internal.(bridge|lifetimes|arrays|files)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>
  <subpackage name="internal.training">
    <allow pkg="dev.corten.internal.(bridge|lifetimes|arrays|files|training)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>
  <subpackage name="internal.onnx">
    <allow pkg="dev.corten.internal.(bridge|lifetimes|arrays|files|onnx)" regex="true"/>
    <disallow pkg="dev.corten"/>
  </subpackage>

  <subpackage name="models.internal.checkpoints">
    <allow pkg="dev.corten.models.internal.(checkpoints)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.weights">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.architectures">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights|architectures)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.text">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights|architectures|text)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.chat">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights|architectures|text|chat)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.translators">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights|architectures|text|translators)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>
  <subpackage name="models.internal.hub">
    <allow pkg="dev.corten.models.internal.(checkpoints|weights|architectures|text|hub)" regex="true"/>
    <disallow pkg="dev.corten.models.internal"/>
  </subpackage>

  <!-- A new room needs its place above. -->
  <subpackage name="(models\.)?internal\.\w+" regex="true">
    <disallow pkg="dev.corten"/>
  </subpackage>
</import-control>
