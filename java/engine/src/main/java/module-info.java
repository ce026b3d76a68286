/**
 * Corten's engine for Deep Java Library. It is open to reflection, which JMX needs, and by which
 * Kotlin's {@code scoped} finds the arrays in a result.
 */
// DJL is an automatic module, and the modules that are named in exports are built later.
@SuppressWarnings({"requires-automatic", "requires-transitive-automatic", "module"})
open module dev.corten {
    requires transitive ai.djl.api;
    // DJL needs this, and as an automatic module cannot say so.
    requires com.google.gson;
    requires java.management;
    requires org.slf4j;

    exports dev.corten;
    exports dev.corten.events;
    exports dev.corten.internal to
            dev.corten.models;
    exports dev.corten.internal.bridge to
            dev.corten.models;
    exports dev.corten.internal.files to
            dev.corten.models;
    exports dev.corten.internal.onnx to
            dev.corten.models;
    exports dev.corten.internal.lifetimes to
            dev.corten.kotlin,
            dev.corten.models;

    uses dev.corten.internal.FolderLoader;

    provides ai.djl.engine.EngineProvider with
            dev.corten.internal.CortenEngineProvider;
}
