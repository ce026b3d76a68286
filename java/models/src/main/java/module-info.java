/**
 * Hugging Face models on the Corten engine. Like the engine's, this module is open to reflection.
 */
open module dev.corten.models {
    requires transitive dev.corten;
    requires com.google.gson;
    requires org.slf4j;

    exports dev.corten.models;

    provides ai.djl.repository.RepositoryFactory with
            dev.corten.models.internal.FolderRepositories;
    provides dev.corten.internal.FolderLoader with
            dev.corten.models.internal.HuggingFaceLoader;
}
