module example {
    requires dev.corten.models;
    requires java.management;
}
