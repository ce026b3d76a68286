plugins {
    kotlin("jvm") version "2.3.20"
    application
}

repositories {
    mavenLocal()
    mavenCentral()
}

dependencies {
    implementation("dev.corten:corten-models:0.1.0")
    implementation(platform("dev.corten:corten-bom:0.1.0"))
    implementation("dev.corten:corten-kotlin")
}

kotlin.compilerOptions.allWarningsAsErrors = true

application {
    mainClass = "ClassifyKt"
    applicationDefaultJvmArgs = listOf("--enable-native-access=ALL-UNNAMED")
}
